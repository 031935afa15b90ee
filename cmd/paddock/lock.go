package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/cmd/paddock/internal/guard"
	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

type locker struct {
	id      string
	wait    time.Duration
	try     bool
	command []string
}

func (a *app) lock() *cobra.Command {
	var l locker
	cmd := &cobra.Command{
		Use:   "lock PATH -- COMMAND...",
		Short: "Run a command under a mutex",
		Long: `Run a command under a mutex, with its fencing token in PADDOCK_TOKEN, and exit with its status.

When a fifth of the session timeout is left of the lease, the command and all that it has started get SIGTERM.
They get SIGKILL before the lease ends, and if paddock is killed. The status is then 75, as it is when
--try or --wait gives up. What the command leaves running is killed before the lock is released.`,
		Example: "  paddock lock /locks/backup -- ./backup.sh --full",
		Args: func(cmd *cobra.Command, args []string) error {
			// Without --, a flag that was meant for the command may have been taken from it.
			if len(args) < 2 || cmd.ArgsLenAtDash() > 1 || !slices.Equal(args[1:], os.Args[len(os.Args)-len(args)+1:]) {
				return errors.New("give one path, then --, then the command")
			}
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; put -- before the command", err)
	})
	host, _ := os.Hostname()
	cmd.Flags().StringVar(&l.id, "id", fmt.Sprintf("%s:%d", host, os.Getpid()), "the holder's name, as inspect shows it")
	cmd.Flags().DurationVar(&l.wait, "wait", 0, "give up after waiting so long; 0 is --try (default: never)")
	cmd.Flags().BoolVar(&l.try, "try", false, "give up at once if another holds the lock")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		l.command, a.makesRoot = args[1:], true
		l.try = l.try || cmd.Flags().Changed("wait") && l.wait <= 0
		if _, err := exec.LookPath(l.command[0]); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return exit{guard.StatusNotFound, err}
		} else if err != nil {
			return exit{guard.StatusCannotRun, err}
		}
		var result error // A signal that was passed on is not why paddock ends.
		err := a.lasting(func(ctx context.Context, c coord.Coordinator, path string) error {
			lease, err := l.acquire(ctx, c, path)
			if err == nil {
				result = l.run(ctx, c, lease)
			}
			return err
		})(cmd, args)
		return errors.Join(err, result)
	}
	return cmd
}

func (l *locker) acquire(ctx context.Context, c coord.Coordinator, path string) (lease *recipes.Lease, err error) {
	mutex := recipes.NewMutex(c, path, recipes.WithID(l.id))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if l.wait > 0 {
		ctx, cancel = context.WithTimeout(ctx, l.wait)
		defer cancel()
	}
	if l.try {
		lease, err = mutex.TryLock(ctx)
	} else {
		defer time.AfterFunc(time.Second, func() {
			if line, _ := mutex.Contenders(ctx); len(line) > 1 && isTerminal(os.Stderr) {
				fmt.Fprintf(os.Stderr, "paddock: waiting for the lock, which %s holds\n", brief(line[0].ID))
			}
		}).Stop()
		lease, err = mutex.Lock(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, exit{statusNoLease, fmt.Errorf("lock %s: not granted within %v", path, l.wait)}
	} else if errors.Is(err, recipes.ErrLocked) {
		return nil, exit{statusNoLease, err}
	}
	return lease, err
}

func (l *locker) run(ctx context.Context, c coord.Coordinator, lease *recipes.Lease) error {
	defer lease.Release(ctx)
	session, err := c.Session(lease.Context())
	if err != nil {
		return exit{statusNoLease, err}
	}
	outcome, err := guard.Run(ctx, guard.Job{
		Command: l.command,
		Env:     append(os.Environ(), "PADDOCK_TOKEN="+strconv.FormatInt(lease.Token(), 10)),
		Grace:   session.Timeout() * 3 / 20,
		Lost:    lease.Context().Done(),
		Left: func() time.Duration {
			left, _ := coord.LeaseLeft(c)
			if lease.Context().Err() != nil {
				return 0
			}
			return left - session.Timeout()/20 // Killing takes time too.
		},
	})
	switch lost := context.Cause(lease.Context()); {
	case err != nil:
		return explain(ctx, exit{guard.StatusCannotRun, err})
	case outcome.Stopped && lost != nil:
		return exit{statusNoLease, fmt.Errorf("the command was stopped: %w", lost)}
	case outcome.Stopped:
		return exit{statusNoLease, errors.New("the command was stopped: the lease was about to be lost, as it could not be renewed")}
	case outcome.Status != 0:
		return exit{status: outcome.Status}
	}
	return nil
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/move"
	"github.com/paddock/paddock/etcdbackend"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/zkbackend"
)

// An app holds the flags that every command has.
type app struct {
	root           *cobra.Command
	backend        string
	sessionTimeout time.Duration
	timeout        time.Duration
	json           bool
	makesRoot      bool // the command creates a missing root
}

func newApp(root *cobra.Command) *app {
	a, flags := &app{root: root}, root.PersistentFlags()
	flags.StringVarP(&a.backend, "backend", "b", "", "`URL` of the tree: zk://HOSTS/ROOT or etcd://HOSTS/ROOT (default $PADDOCK_BACKEND)")
	flags.DurationVar(&a.sessionTimeout, "session-timeout", 10*time.Second, "session timeout to ask for")
	flags.DurationVar(&a.timeout, "timeout", 10*time.Second, "how long to wait for a server")
	access{cmd: root}.declare()
	return a
}

func checkTimeouts(cmd *cobra.Command) error {
	for _, name := range []string{"timeout", "session-timeout"} {
		if d, err := cmd.Flags().GetDuration(name); err == nil && d < time.Millisecond {
			return fmt.Errorf("--%s is %v, and must be at least 1ms", name, d)
		}
	}
	return nil
}

func (a *app) options(x access) ([]coord.Option, error) {
	config, tlsErr := x.tls()
	user, password, userErr := x.login("")
	saslUser, saslPassword, saslErr := x.login("sasl-")
	opts := []coord.Option{coord.WithSessionTimeout(a.sessionTimeout), coord.WithMaxInFlight(100)}
	if config != nil {
		opts = append(opts, coord.WithTLS(config))
	}
	if user != "" {
		opts = append(opts, coord.WithDigestAuth(user, password))
	}
	if saslUser != "" {
		opts = append(opts, coord.WithSASL(coord.DigestMD5(saslUser, saslPassword)))
	}
	return opts, errors.Join(tlsErr, userErr, saslErr)
}

func (a *app) url() (string, error) {
	url := strings.TrimSpace(cmp.Or(a.backend, os.Getenv("PADDOCK_BACKEND")))
	if url == "" {
		return "", exit{statusUsage, errors.New("no backend: give --backend or set PADDOCK_BACKEND, as in zk://localhost:2181/app or etcd://localhost:2379/app")}
	}
	return url, nil
}

func (a *app) connect(ctx context.Context) (coord.Coordinator, error) {
	url, err := a.url()
	if err != nil {
		return nil, err
	}
	opts, err := a.options(access{cmd: a.root})
	if err != nil {
		return nil, err
	}
	p, err := placeOf(url)
	if err != nil && p.scheme != "sim" {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout)
	defer cancel()
	if p.scheme == "zk" && p.root != "/" && !a.makesRoot {
		if err := findRoot(ctx, p, opts); err != nil {
			return nil, a.unconnected(err)
		}
	}
	c, err := coord.Open(ctx, url, append(opts, zkbackend.Scheme, etcdbackend.Scheme, simbackend.Scheme)...)
	return c, a.unconnected(err)
}

// findRoot looks from outside, since a client creates its own root, however that was mistyped.
func findRoot(ctx context.Context, p place, opts []coord.Option) error {
	c, err := zkbackend.Connect(ctx, strings.Join(p.servers, ","), opts...)
	if err != nil {
		return err
	}
	defer c.Close()
	found, _, err := c.Exists(ctx, p.root)
	if err == nil && !found {
		return fmt.Errorf("the URL's root, %s: %w", p.root, coord.ErrNoNode)
	}
	return ignore(err, coord.ErrNoAuth)
}

// flagNames turns the library's advice into the command's.
var flagNames = strings.NewReplacer(
	", and a path that needs @ with coord.WithNamespace", "",
	"; pass a path that needs a comma or space with coord.WithNamespace", "",
	"the options of package coord", "flags",
	"WithSASL: ", "--sasl-user or PADDOCK_SASL_USER: ",
	"coord.WithSASL", "--sasl-user",
	"coord.WithDigestAuth", "--user and PADDOCK_PASSWORD",
)

func inFlags(err error) error {
	if text := flagNames.Replace(err.Error()); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// unconnected rewords the error of an attempt to connect, if there is one.
func (a *app) unconnected(err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New(strings.Replace(err.Error(), context.DeadlineExceeded.Error(), fmt.Sprint("no session within ", a.timeout), 1))
	}
	return inFlags(err)
}

// whileOnline returns a context that ends once c has had no server for the timeout.
func (a *app) whileOnline(parent context.Context, c coord.Coordinator) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		var timer *time.Timer
		for state := range c.States(ctx) {
			switch {
			case state.Online() && timer != nil:
				timer.Stop()
				timer = nil
			case !state.Online() && timer == nil:
				timer = time.AfterFunc(a.timeout, func() { cancel(fmt.Errorf("no server has answered for %v; the last was %s", a.timeout, state.Server)) })
			}
		}
	}()
	return ctx
}

// A task is a command's work on the path that is its first argument.
type task func(ctx context.Context, c coord.Coordinator, path string) error

// once runs a task that gives up when the servers are lost.
func (a *app) once(t task) func(*cobra.Command, []string) error {
	return a.lasting(func(ctx context.Context, c coord.Coordinator, path string) error {
		ctx = a.whileOnline(ctx, c)
		return explain(ctx, t(ctx, c, path))
	})
}

// lasting runs a task that waits for them.
func (a *app) lasting(t task) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		path, err := pathOf(args)
		if err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		c, err := a.connect(ctx)
		if err != nil {
			return explain(ctx, err)
		}
		defer c.Close()
		if err = t(ctx, c, path); errors.Is(err, coord.ErrNoAuth) {
			if closed, _ := move.Closed(ctx, c); closed {
				err = fmt.Errorf("%w\nA move has closed this root: finish the move and use its destination, or see paddock reopen --help", err)
			}
		}
		return explain(ctx, err)
	}
}

package guard

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardName is the guard's first argument. It does not have the program's name in it, so that
// killing that by name spares the guard.
const guardName = "lease-guard"

// An order goes to the guard. Times are on a clock that both processes share.
type order struct {
	Warn, Kill time.Duration
	Signal     syscall.Signal
}

// A report comes back.
type report struct {
	Outcome
	Failure string
}

// now counts the time that the machine was suspended.
func now() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // It fails only for an unknown clock.
	return time.Duration(t.Nano())
}

// catch leaves alone what nohup or a shell has set to be ignored, so that the command inherits that.
func catch() chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, s := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	return signals
}

// fromKeyboard reports whether a terminal has given the command the same signal.
func fromKeyboard(s os.Signal) bool {
	for fd := range 3 {
		if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group == unix.Getpgrp() {
			return s == unix.SIGINT || s == unix.SIGQUIT
		}
	}
	return false
}

// Run returns once the command and all that it started are gone. It passes signals on.
// ctx can only keep the command from starting.
func Run(ctx context.Context, job Job) (Outcome, error) {
	signals := catch()
	defer signal.Stop(signals)
	// The guard inherits its end under the same number. As an extra file it would take
	// the place of a descriptor 3 that is meant for the command.
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err = errors.Join(err, ctx.Err(), adoptOrphans()); err != nil {
		return Outcome{}, err
	}
	unix.CloseOnExec(pair[0])
	near, far := os.NewFile(uintptr(pair[0]), "guard"), os.NewFile(uintptr(pair[1]), "caller")
	defer func() { _ = near.Close() }()
	guard := &exec.Cmd{
		Path: "/proc/self/exe", Args: append([]string{guardName, strconv.Itoa(pair[1])}, job.Command...), Env: job.Env,
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := errors.Join(guard.Start(), far.Close()); err != nil {
		return Outcome{}, err
	}
	reports := make(chan report, 1)
	go func() {
		r := report{Failure: "the command's guard was killed, and the command with it"}
		_ = json.NewDecoder(near).Decode(&r)
		reports <- r
	}()
	ticker := time.NewTicker(job.Grace / 8)
	defer ticker.Stop()
	for pass := syscall.Signal(0); ; {
		start := now() // First, so that a pause here cannot extend the deadline.
		kill := start + job.Left()
		_ = json.NewEncoder(near).Encode(order{kill - job.Grace, kill, pass}) // If the guard has gone, its report says why.
		pass = 0
		select {
		case <-ticker.C:
		case <-job.Lost:
			job.Lost = nil
		case s := <-signals:
			if !fromKeyboard(s) {
				pass = s.(syscall.Signal)
			}
		case r := <-reports:
			if _ = guard.Wait(); r.Failure == "" {
				return r.Outcome, nil
			}
			killAll(reap(0, nil))
			return r.Outcome, errors.New(r.Failure)
		}
	}
}

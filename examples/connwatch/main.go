// Connwatch prints a client's state changes with the negotiated timeout, and
// polls a node only while the client is connected.
//
//	go run ./examples/connwatch
//	go run ./examples/connwatch -backend zk://127.0.0.1:2181 -path /config
//
// With no -backend it breaks a simulated connection in two ways, which shows
// every state, and exits. Otherwise it runs until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/examples/internal/program"
	"github.com/paddock/paddock/simbackend"
)

const simulator = "sim://"

type settings struct {
	backend, path     string
	interval, timeout time.Duration
}

func main() {
	var s settings
	flag.StringVar(&s.backend, "backend", simulator, "`URL` of the ensemble: zk://host:port or sim://")
	flag.StringVar(&s.path, "path", "/", "the node to poll")
	flag.DurationVar(&s.interval, "interval", 500*time.Millisecond, "time between polls")
	flag.DurationVar(&s.timeout, "session-timeout", 10*time.Second, "the timeout to ask for")
	program.Main(func(ctx context.Context) error { return run(ctx, s, os.Stdout) })
}

func run(ctx context.Context, s settings, w io.Writer) error {
	if err := coord.ValidatePath(s.path); err != nil {
		return fmt.Errorf("-path: %w", err)
	}
	if s.interval <= 0 {
		return errors.New("-interval must be positive")
	}
	out := log.New(w, "", log.Ltime|log.Lmicroseconds)
	if s.backend == simulator {
		return tour(ctx, s, out)
	}
	c, err := program.Open(ctx, s.backend, coord.WithSessionTimeout(s.timeout))
	if err != nil {
		return err
	}
	watch(ctx, c, s, out)
	return nil
}

// watch follows the client's states. It closes the client when ctx ends.
func watch(ctx context.Context, c coord.Coordinator, s settings, out *log.Logger) {
	defer c.Close()
	states := c.States(context.WithoutCancel(ctx)) // It ends after Closed.
	defer context.AfterFunc(ctx, func() { c.Close() })()

	stopPolling := func() {}
	for state := range states {
		stopPolling()
		out.Printf("%v session=%#x timeout=%v server=%s", state.Status, uint64(state.SessionID), state.Timeout, state.Server)
		if state.Online() {
			stopPolling = start(ctx, func(ctx context.Context) { poll(ctx, c, s, out) })
		}
	}
}

func poll(ctx context.Context, c coord.Tree, s settings, out *log.Logger) {
	for {
		data, stat, err := c.Get(ctx, s.path)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			out.Printf("  %v", err)
		default:
			out.Printf("  %s version=%d bytes=%d", s.path, stat.Version, len(data))
		}
		if sleep(ctx, s.interval) != nil {
			return
		}
	}
}

// tour watches a simulated client through a short cut and a long one.
func tour(ctx context.Context, s settings, out *log.Logger) error {
	// A short tick caps the timeout at 2 s, whatever is asked for.
	ensemble, err := simbackend.New(simbackend.WithTick(100 * time.Millisecond))
	if err != nil {
		return err
	}
	c, err := ensemble.Connect(ctx, coord.WithName("watcher"), coord.WithSessionTimeout(s.timeout))
	if err != nil {
		return errors.Join(err, ensemble.Close())
	}
	stopWatching := start(ctx, func(ctx context.Context) { watch(ctx, c, s, out) })
	for _, cut := range []time.Duration{700 * time.Millisecond, 2500 * time.Millisecond} {
		if sleep(ctx, time.Second) != nil {
			break
		}
		out.Printf("-- cutting the client off for %v", cut)
		if err = ensemble.Inject(ctx, fault.Refuse("watcher").For(cut)); err != nil {
			break
		}
		_ = sleep(ctx, cut)
	}
	_ = sleep(ctx, time.Second)
	stopWatching()
	return errors.Join(err, ensemble.Close())
}

// start runs task, and returns a function that stops it and waits for it.
func start(ctx context.Context, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { task(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

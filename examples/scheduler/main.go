// Scheduler is a small service with its tests: an elected leader deals jobs to
// a pool of workers, fenced so that a deposed leader assigns nothing.
//
//	go run ./examples/scheduler
//	go run ./examples/scheduler -backend zk://127.0.0.1:2181
//
// The command runs two schedulers and three workers until six jobs are done.
// In production each would be a process of its own, as it is in the tests.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"sync"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/examples/internal/program"
)

func main() {
	backend := program.Backend("sim://")
	program.Main(func(ctx context.Context) error { return run(ctx, *backend, os.Stdout) })
}

func run(ctx context.Context, backend string, out io.Writer) error {
	c, err := program.Open(ctx, backend)
	if err != nil {
		return err
	}
	defer c.Close()

	for i := range 6 {
		if err := submit(ctx, c, fmt.Sprint("job-", i+1)); err != nil {
			return err
		}
	}

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancelCause(ctx) // The first task to fail stops the rest.
	defer stop(nil)
	for _, id := range []string{"a", "b"} {
		tasks.Go(func() { stop(schedule(ctx, c, id)) })
	}
	report := log.New(out, "", 0)
	for _, id := range []string{"w1", "w2", "w3"} {
		tasks.Go(func() { stop(work(ctx, c, id, func(job string) { report.Println(id, "did", job) })) })
	}
	if err := drain(ctx, c); err != nil {
		stop(err)
		return context.Cause(ctx)
	}
	return nil
}

// drain waits until no job is left.
func drain(ctx context.Context, c coord.Coordinator) error {
	for {
		jobs, _, changed, err := c.ChildrenW(ctx, jobsPath)
		if err != nil || len(jobs) == 0 {
			return err
		}
		<-changed
	}
}

// Queue puts jobs of different priorities in a queue and works them off. One
// attempt fails, and its job is delivered again.
//
//	go run ./examples/queue
//	go run ./examples/queue -backend zk://127.0.0.1:2181
//
// It works in a new node under -path and removes that at the end, so it takes
// nobody else's jobs.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/examples/internal/program"
	"github.com/paddock/paddock/recipes"
)

func main() {
	backend := program.Backend("sim://")
	path := flag.String("path", "/queue-example", "the node to work under")
	program.Main(func(ctx context.Context) error { return run(ctx, *backend, *path, os.Stdout) })
}

var jobs = []struct {
	name     string
	priority int
}{{"back up orders", 100}, {"back up users", 100}, {"restore invoices", 0}}

func run(ctx context.Context, backend, path string, out io.Writer) (err error) {
	if err := coord.ValidatePath(path); err != nil {
		return fmt.Errorf("-path: %w", err)
	}
	c, err := program.Open(ctx, backend)
	if err != nil {
		return err
	}
	defer c.Close()
	dir, err := recipes.CreateAll(ctx, c, strings.TrimSuffix(path, "/")+"/run-", nil, coord.Sequential)
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		err = errors.Join(err, recipes.DeleteAll(ctx, c, dir))
	}()

	queue := recipes.NewQueue(c, dir)
	for _, job := range jobs {
		if err := queue.Put(ctx, []byte(job.name), job.priority); err != nil {
			return err
		}
	}
	return consume(ctx, queue, out)
}

func consume(ctx context.Context, queue *recipes.Queue, out io.Writer) error {
	for attempt, done := 1, 0; done < len(jobs); attempt++ {
		claim, err := queue.Take(ctx)
		if err != nil {
			return err
		}
		// Real work goes here, under claim.Context(). Had the process died
		// instead, the job would return when its session timed out.
		if attempt == 2 {
			fmt.Fprintf(out, "failed: %s\n", claim.Data())
			err = claim.Release(ctx)
		} else if err = claim.Ack(ctx); err == nil {
			fmt.Fprintf(out, "done:   %s\n", claim.Data())
			done++
		}
		// After a lost claim the job is back in the queue.
		if err != nil && !errors.Is(err, recipes.ErrLeaseLost) {
			return err
		}
	}
	return nil
}

// Workerpool has workers join a group, deals jobs to them in turn, and shows the
// pool shrink when one leaves.
//
//	go run ./examples/workerpool
//	go run ./examples/workerpool -backend zk://127.0.0.1:2181 -workers 5
//
// In a real service each worker is a process, and its data is its address.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/paddock/paddock/examples/internal/program"
	"github.com/paddock/paddock/recipes"
)

func main() {
	backend := program.Backend("sim://")
	path := flag.String("path", "/workers", "the group's node")
	workers := flag.Int("workers", 3, "how many workers join")
	program.Main(func(ctx context.Context) error { return run(ctx, *backend, *path, *workers, os.Stdout) })
}

func run(ctx context.Context, backend, path string, workers int, out io.Writer) error {
	if workers < 2 || workers > 1000 {
		return fmt.Errorf("-workers is %d, and must be from 2 to 1000", workers)
	}
	c, err := program.Open(ctx, backend)
	if err != nil {
		return err
	}
	defer c.Close() // This also takes the remaining workers out of the group.

	pool := recipes.NewGroup(c, path)
	var last *recipes.Membership
	for i := 1; i <= workers; i++ {
		if last, err = pool.Join(ctx, fmt.Sprint("worker-", i), fmt.Append(nil, "localhost:", 8000+i)); err != nil {
			return err
		}
	}
	if err := deal(ctx, pool, workers+1, out); err != nil {
		return err
	}
	if err := last.Leave(ctx); err != nil {
		return err
	}
	return deal(ctx, pool, workers, out)
}

// deal prints the pool, and who gets each of so many jobs.
func deal(ctx context.Context, pool *recipes.Group, jobs int, out io.Writer) error {
	members, err := pool.Members(ctx)
	if err != nil {
		return err
	}
	var ids []string
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	fmt.Fprintln(out, "pool:", strings.Join(ids, " "))
	for range jobs {
		worker, err := pool.Next(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "a job goes to %s at %q\n", worker.ID, worker.Data)
	}
	return nil
}

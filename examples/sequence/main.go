// Sequence prints ids from a shared counter, one a line. Copies that run on one
// path print no id twice and skip none, even when replies are lost.
//
//	go run ./examples/sequence
//	go run ./examples/sequence -backend zk://127.0.0.1:2181 -path /ids -n 100
//
// If its session ends just as it takes an id, nobody can tell whether that id
// was used up. It then says so and exits, rather than leave a silent gap.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/paddock/paddock/examples/internal/program"
	"github.com/paddock/paddock/recipes"
)

func main() {
	backend := program.Backend("sim://")
	path := flag.String("path", "/ids", "the counter's node")
	n := flag.Int("n", 10, "how many ids to print")
	program.Main(func(ctx context.Context) error { return run(ctx, *backend, *path, *n, os.Stdout) })
}

func run(ctx context.Context, backend, path string, n int, out io.Writer) error {
	if n < 0 {
		return fmt.Errorf("-n is %d, and must not be negative", n)
	}
	c, err := program.Open(ctx, backend)
	if err != nil {
		return err
	}
	defer c.Close()

	ids := recipes.NewCounter(c, path)
	for range n {
		id, err := ids.Next(ctx)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, id); err != nil {
			return fmt.Errorf("the id %d was taken and not printed: %w", id, err)
		}
	}
	return nil
}

// Hello writes a node, watches it, changes it and deletes it.
//
//	go run ./examples/hello
//	go run ./examples/hello -backend zk://127.0.0.1:2181
//
// The node is ephemeral and must be new, so nobody's data is touched.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/examples/internal/program"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/zkbackend"
)

func main() {
	backend := program.Backend("sim://")
	path := flag.String("path", "/hello", "the node to create")
	program.Main(func(ctx context.Context) error { return run(ctx, *backend, *path, os.Stdout) })
}

func run(ctx context.Context, backend, path string, out io.Writer) error {
	c, err := coord.Open(ctx, backend, zkbackend.Scheme, simbackend.Scheme)
	if err != nil {
		return err
	}
	defer c.Close()

	if _, err := recipes.CreateAll(ctx, c, path, []byte("hello"), coord.Ephemeral); err != nil {
		return err
	}
	data, stat, watch, err := c.GetW(ctx, path)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "read %q at version %d\n", data, stat.Version)

	// The version makes the write fail if somebody else has written since the read.
	if _, err := c.Set(ctx, path, []byte("hello, world"), stat.Version); err != nil {
		return err
	}
	fmt.Fprintln(out, "the watch fired:", (<-watch).Type)

	// A watch only says "look again".
	if data, stat, err = c.Get(ctx, path); err != nil {
		return err
	}
	fmt.Fprintf(out, "read %q at version %d\n", data, stat.Version)
	return c.Delete(ctx, path, stat.Version)
}

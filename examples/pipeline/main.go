// Pipeline prints the time for one bulk update at several in-flight windows.
//
//	go run ./examples/pipeline
//	go run ./examples/pipeline -backend zk://127.0.0.1:2181 -nodes 5000
//
// It updates ephemeral nodes of its own, under the URL's root, and so leaves
// nothing behind.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/examples/internal/program"
)

const (
	// A window only helps where a round trip takes time.
	simulator = "sim://?latency=1ms"
	// ZooKeeper deletes a session's ephemeral nodes in one transaction, which
	// has to fit its size limit.
	maxNodes = 10_000
)

var windows = []int{1, 2, 5, 10, 20, 100}

func main() {
	backend := program.Backend(simulator)
	nodes := flag.Int("nodes", 300, "how many nodes to update")
	program.Main(func(ctx context.Context) error { return run(ctx, *backend, *nodes, os.Stdout) })
}

func run(ctx context.Context, backend string, nodes int, out io.Writer) error {
	if nodes < 1 || nodes > maxNodes {
		return fmt.Errorf("-nodes is %d, and must be from 1 to %d", nodes, maxNodes)
	}
	var first time.Duration
	for i, window := range windows {
		took, err := update(ctx, backend, nodes, window)
		if err != nil {
			return err
		}
		if i == 0 {
			first = took
		}
		fmt.Fprintf(out, "window %3d: %d sets in %7.1f ms, %5.1fx\n", window, nodes, took.Seconds()*1000, first.Seconds()/took.Seconds())
	}
	return nil
}

// update creates nodes, and times one batch that sets them all.
func update(ctx context.Context, backend string, nodes, window int) (time.Duration, error) {
	c, err := program.Open(ctx, backend, coord.WithMaxInFlight(window))
	if err != nil {
		return 0, err
	}
	defer c.Close()

	create := coord.CreateOp("/pipeline-", nil, coord.Ephemeral, coord.Sequential)
	value := make([]byte, 100)
	var sets []coord.Op
	for _, created := range c.Batch(ctx, slices.Repeat([]coord.Op{create}, nodes)...) {
		if created.Err != nil {
			return 0, created.Err
		}
		sets = append(sets, coord.SetOp(created.Path, value, coord.AnyVersion))
	}

	start := time.Now()
	results := c.Batch(ctx, sets...)
	took := time.Since(start)
	// A batch is not atomic: each result has its own error.
	for _, r := range results {
		if r.Err != nil {
			return 0, r.Err
		}
	}
	return took, nil
}

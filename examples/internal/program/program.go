// Package program is the start-up code that the example commands share.
package program

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/zkbackend"
)

// Main parses the flags, and calls run with a context that an interrupt ends.
// If run fails, Main prints the error and exits.
func Main(run func(context.Context) error) {
	name := filepath.Base(os.Args[0])
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "%s: unexpected argument %q; give a URL with -backend\n", name, flag.Arg(0))
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

// Backend defines the flag -backend, whose default is url.
func Backend(url string) *string {
	return flag.String("backend", url, "`URL` of the ensemble: zk://host:port or sim://")
}

// Open connects to ZooKeeper or to a simulator, as url says.
func Open(ctx context.Context, url string, opts ...coord.Option) (coord.Coordinator, error) {
	return coord.Open(ctx, url, append([]coord.Option{zkbackend.Scheme, simbackend.Scheme}, opts...)...)
}

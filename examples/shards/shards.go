// Package shards is a service that owns shards and writes to an HTTP store. Its
// test has the search find two mistakes in it, and pass their corrections:
//
//	go test -v ./examples/shards
package shards

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// A Disk keeps what a worker must know after a restart.
type Disk interface {
	Load(key string) []byte
	Save(key string, data []byte)
}

// A Worker reports to the store, every few seconds, for each shard that it owns.
type Worker struct {
	Name   string
	Shards []string
	Store  string // a URL
	HTTP   *http.Client
	Disk   Disk
	Log    *slog.Logger

	// The two mistakes: to send no fencing token, and to count on tidying up.
	unfenced, trustsDisk bool
}

// Run works until ctx ends.
func (w *Worker) Run(ctx context.Context, c coord.Coordinator) error {
	if !w.trustsDisk {
		// After kill -9 the marks are still there, with nobody at work behind them.
		for _, shard := range w.Shards {
			if w.Disk.Load(shard) != nil {
				w.Disk.Save(shard, nil)
			}
		}
	}
	return recipes.NewPartitioner(c, "/shards").Run(ctx, w.Name, w.serve)
}

func (w *Worker) serve(ctx context.Context, shard string, lease *recipes.Lease) error {
	if w.Disk.Load(shard) != nil {
		w.Log.Warn("its files are in use", "shard", shard)
		return nil
	}
	w.Disk.Save(shard, []byte("in use"))
	defer w.Disk.Save(shard, nil)
	for {
		if err := w.report(ctx, shard, lease.Token()); err != nil && ctx.Err() == nil {
			w.Log.Warn("no report", "shard", shard, "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(4 * time.Second):
		}
	}
}

// report can be held up on its way for longer than the lease lasts, so the
// store has to be told which lease it was sent under.
func (w *Worker) report(ctx context.Context, shard string, token int64) error {
	url := fmt.Sprintf("%s/%s?from=%s", w.Store, shard, w.Name)
	if !w.unfenced {
		url += fmt.Sprint("&token=", token)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, url, nil)
	if err != nil {
		return err
	}
	reply, err := w.HTTP.Do(request)
	if err != nil {
		return err
	}
	if err := reply.Body.Close(); err != nil || reply.StatusCode == http.StatusOK {
		return err
	}
	return fmt.Errorf("the store answers %s", reply.Status)
}

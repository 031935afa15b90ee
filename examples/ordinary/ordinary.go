// Package ordinary is a service written with no thought of a model checker. It
// ranges over a map, jitters with math/rand, has timers that tie, and holds a
// mutex across a request. Under simgo it is searched as it is:
//
//	go run ./simbackend/cmd/simgo test -v ./examples/ordinary
package ordinary

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// A Publisher keeps a node for each of its settings up to date, while it leads.
type Publisher struct {
	client coord.Coordinator

	mu       sync.Mutex
	settings map[string]string // by path
}

// NewPublisher returns a publisher of the given settings, whose nodes must exist.
func NewPublisher(c coord.Coordinator, settings map[string]string) *Publisher {
	return &Publisher{client: c, settings: maps.Clone(settings)}
}

// Set changes a setting.
func (p *Publisher) Set(path, value string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.settings[path] = value
}

// Run campaigns, and publishes while it leads, until ctx ends.
func (p *Publisher) Run(ctx context.Context, id string) error {
	return recipes.NewElection(p.client, "/publisher", id).Run(ctx, func(ctx context.Context, lease *recipes.Lease) error {
		refresh, audit := time.NewTicker(2*time.Second), time.NewTicker(4*time.Second)
		defer refresh.Stop()
		defer audit.Stop()
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-refresh.C:
				time.Sleep(rand.N(200 * time.Millisecond))
			case <-audit.C:
			}
			// What fails now is tried again at the next tick.
			_ = p.publish(ctx, lease)
		}
	})
}

func (p *Publisher) publish(ctx context.Context, lease *recipes.Lease) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for path, value := range p.settings {
		data, stat, failed := p.client.Get(ctx, path)
		if failed == nil && string(data) != value {
			_, failed = p.client.Multi(ctx, lease.Guard(), coord.SetOp(path, []byte(value), stat.Version))
		}
		err = errors.Join(err, failed)
	}
	return err
}

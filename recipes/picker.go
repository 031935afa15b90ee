package recipes

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// ErrNoInstances means that a service has no instance to pick.
var ErrNoInstances = errors.New("the service has no enabled instances")

// A Picker chooses among a service's instances from a live local copy. While the
// client is cut off it serves what it has.
type Picker struct {
	service string
	stop    context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	enabled []Instance
	turn    int
	err     error // why the copy is no longer kept
}

// Picker returns a picker of the service once its copy is loaded. ctx bounds only
// the loading. The caller must Close it.
func (d *Discovery) Picker(ctx context.Context, service string) (*Picker, error) {
	live, stop := context.WithCancel(context.WithoutCancel(ctx))
	p := &Picker{service: service, stop: stop, done: make(chan struct{})}
	loaded := make(chan struct{})
	go func() {
		defer close(p.done)
		for instances, err := range d.Observe(live, service) {
			p.mu.Lock()
			p.enabled, p.err = slices.DeleteFunc(instances, func(i Instance) bool { return i.Disabled }), err
			p.mu.Unlock()
			if !isClosed(loaded) {
				close(loaded)
			}
		}
	}()
	select {
	case <-loaded:
	case <-ctx.Done():
	}
	p.mu.Lock()
	err := p.err
	p.mu.Unlock()
	if err == nil {
		err = failed("pick from service", service, contextError(ctx, d.client.Session))
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Pick returns the enabled instances in turn, and sends nothing. It fails with
// [ErrNoInstances] if there are none, and for good once the picker or its client
// is closed.
func (p *Picker) Pick() (Instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.err != nil:
		return Instance{}, p.err
	case len(p.enabled) == 0:
		return Instance{}, failed("pick from service", p.service, ErrNoInstances)
	}
	at := p.turn % len(p.enabled)
	p.turn = at + 1
	return p.enabled[at].clone(), nil
}

// Close stops following the service. It may be called again.
func (p *Picker) Close() {
	p.stop()
	<-p.done
}

package host

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/internal/witness"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// A Process is one client of the ensemble: a driver, and the [client.Runtime]
// that it runs on.
type Process struct {
	Client *ensemble.Client
	Driver *client.Client
	// Owner is the scheduler's own record of the process.
	Owner any

	host   *Host
	store  *storeRuntime // nil on ZooKeeper
	named  bool
	closed func()
	// now is the client's clock when the driver was last entered. Callers'
	// goroutines read it without the host's lock.
	now atomic.Int64
	// overdue is set while a lease's end waits for the process to run again.
	overdue atomic.Bool
	timers  []*timer
	lease   *timer
	frozen  bool
	stopped bool
	held    []*client.Call // made while paused
}

// Connect returns a client that lists the given servers, or all for nil, once
// it has a session. closed, if not nil, is called when it is closed.
func (h *Host) Connect(ctx context.Context, servers []int, closed func(), opts ...coord.Option) (*Process, error) {
	cfg, err := coord.NewConfig(opts...)
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	if h.world.Store {
		if err := kvtree.CheckConfig(&cfg); err != nil {
			return nil, fmt.Errorf("connect: %w", err)
		}
	}
	p := &Process{host: h, named: cfg.Name != "", closed: closed}
	h.Do(func(w *ensemble.World) {
		if err = h.checkServers(servers); err != nil {
			return
		}
		p.Client = w.Client(cfg.Name)
		p.Client.Attach(p)
		cfg.Name = p.Client.Name
		b := newBackend(p, servers, &cfg)
		if w.Store {
			p.store = &storeRuntime{backend: b}
			var settings kvtree.Settings
			if w.Tick < time.Hour {
				settings.SweepInterval = kvtree.DefaultSweepInterval
			}
			tree := kvtree.New(h.wrapStore(cfg.Name, p.store), settings)
			p.Driver = client.New(cfg, observedBackend{tree, p.store}, client.StoreRules{}, p)
		} else {
			p.Driver = client.New(cfg, b, b.rules, p)
		}
		h.processes = append(h.processes, p)
		if h.scheduler != nil {
			h.scheduler.Connecting(p, opts)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("connect: %w", err)
	}
	return p, p.Driver.Start(ctx)
}

func (h *Host) checkServers(servers []int) error {
	if h.closed {
		return fmt.Errorf("the ensemble is closed: %w", coord.ErrClosed)
	}
	for _, id := range servers {
		if h.world.ServersNamed = true; id < 1 || id > h.world.Servers {
			return fmt.Errorf("%w: unknown server %d: the servers are 1 to %d", coord.ErrInvalid, id, h.world.Servers)
		}
	}
	return nil
}

// enter comes before every call into the driver.
func (p *Process) enter() { p.now.Store(int64(p.Client.Now())) }

// leave comes after every call into the driver.
func (p *Process) leave() {
	if p.store != nil {
		p.store.drain()
	}
}

// Start starts a call, or holds it while the client is paused. The caller must
// hold the host's lock.
func (p *Process) Start(call *client.Call) {
	if p.Paused() {
		p.held = append(p.held, call)
		return
	}
	p.enter()
	call.Start()
	p.leave()
}

// Paused reports whether calls must wait. Those of a client that has stopped fail at once.
func (p *Process) Paused() bool { return !p.stopped && (p.frozen || p.Client.Paused()) }

// CatchUp moves the process's clock to the present, short of a lease's end: that
// waits for its timer, and so for a step of its own.
func (p *Process) CatchUp() {
	p.host.View(func(*ensemble.World) {
		if p.lease.set && p.Client.Now() < p.lease.at {
			p.enter()
		}
	})
}

// Stopped reports whether the client has crashed or been closed.
func (p *Process) Stopped() bool { return p.stopped }

// LeaseEnd returns when the process's leases end on the world's clock, or 0.
func (p *Process) LeaseEnd() time.Duration {
	if !p.lease.set || p.frozen {
		return 0
	}
	return p.Client.WorldTime(p.lease.at)
}

// Changed implements [ensemble.FaultListener].
func (p *Process) Changed() {
	for _, t := range p.timers {
		if t.set {
			t.Set(t.at)
		}
	}
	p.release()
}

func (p *Process) release() {
	held := p.held
	p.held = nil
	for _, call := range held {
		p.Start(call)
	}
}

// Crash implements [ensemble.FaultListener].
func (p *Process) Crash() {
	if !p.frozen {
		p.stop()
	}
}

// Freeze kills the process without a word to its goroutines: until the host
// closes, no call is answered and no context ended.
func (p *Process) Freeze() {
	if !p.frozen && !p.stopped {
		p.frozen = true
		p.Client.Detach(p)
		p.host.processes = slices.DeleteFunc(p.host.processes, func(q *Process) bool { return q == p })
		p.host.frozen = append(p.host.frozen, p)
	}
}

func (p *Process) stop() {
	p.enter()
	p.Driver.Crash()
	p.leave()
	p.detach()
	p.release()
}

func (p *Process) detach() {
	p.stopped = true
	p.Client.Detach(p)
	p.host.processes = slices.DeleteFunc(p.host.processes, func(q *Process) bool { return q == p })
}

// Now implements [client.Runtime].
func (p *Process) Now() time.Duration {
	if p.overdue.Load() {
		p.host.scheduler.Stirred()
	}
	return time.Duration(p.now.Load())
}

// IntN implements [client.Runtime].
func (p *Process) IntN(n int) int { return p.host.world.Choose(p.Client, n) }

// Submit implements [client.Runtime].
func (p *Process) Submit(call *client.Call) {
	if s := p.host.scheduler; s != nil {
		s.Submit(p, call)
	} else {
		p.host.Do(func(*ensemble.World) { p.Start(call) })
	}
}

// Wake implements [client.Runtime].
func (p *Process) Wake(call *client.Call, f func()) {
	if s := p.host.scheduler; s != nil {
		s.Wake(p, call, f)
	} else {
		f()
	}
}

// LogsDirectly implements [client.Runtime].
func (p *Process) LogsDirectly(h slog.Handler) bool {
	return p.host.scheduler != nil && p.host.scheduler.OwnsLog(h)
}

// Granted implements [witness.Witness].
func (p *Process) Granted(l witness.Lease) witness.Ended {
	if s := p.host.scheduler; s != nil {
		return s.Granted(p, l)
	}
	return witness.Unseen
}

func serverName(id int) string { return "server " + strconv.Itoa(id) }

func serverID(name string) int {
	id, _ := strconv.Atoi(name[len("server "):])
	return id
}

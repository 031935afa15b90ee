// Package host runs a simulated ensemble among goroutines, and connects
// drivers to it.
//
// By itself a [Host] follows the time package's clock and delivers every
// message as soon as it can. Given a [Scheduler], it leaves all of that to it.
package host

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/internal/witness"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// A Scheduler decides the order of everything in a simulation. Only Submit,
// Stirred and Granted are called without the host's lock.
type Scheduler interface {
	// Choose returns a number from 0 to n-1, for a client or, if nil, for the servers.
	Choose(c *ensemble.Client, n int) int
	// Connecting says that a process is new.
	Connecting(p *Process, opts []coord.Option)
	// Submit takes a call on the caller's goroutine, to pass to Process.Start later.
	Submit(p *Process, call *client.Call)
	// Wake takes a function that lets one of a process's goroutines go on: the
	// maker of call, or if that is nil any that waits for something else.
	Wake(p *Process, call *client.Call, f func())
	// OwnsLog reports whether h writes to the run's timeline.
	OwnsLog(h slog.Handler) bool
	// Changing says that a goroutine is about to change the world.
	Changing()
	// Viewing says that a goroutine is about to read the world.
	Viewing()
	// Halted reports whether a process runs no code at all for now. One that is
	// only paused still sees its leases end.
	Halted(p *Process) bool
	// Stirred says that a lease may have ended outside a Wake. It takes no lock.
	Stirred()
	// LeaseChanged says that a process has begun or ceased to be sure of its session.
	LeaseChanged(p *Process, sure bool)
	// Granted is [witness.Witness.Granted] for a process.
	Granted(p *Process, l witness.Lease) witness.Ended
}

// A Host owns a world.
type Host struct {
	// StoreWrappers has, by a client's name, what a test puts between that client's tree and the store.
	StoreWrappers map[string]func(kvtree.Runtime) kvtree.Runtime

	// mu is taken before any driver's lock, and never held while waiting.
	mu        sync.Mutex
	world     *ensemble.World
	scheduler Scheduler
	start     time.Time
	timer     *time.Timer
	timerAt   time.Duration
	processes []*Process
	frozen    []*Process
	closed    bool
}

// New returns a host whose ensemble is serving. scheduler may be nil.
func New(cfg ensemble.Config, scheduler Scheduler) *Host {
	h := &Host{scheduler: scheduler, start: time.Now(), timerAt: ensemble.Never, StoreWrappers: map[string]func(kvtree.Runtime) kvtree.Runtime{}}
	if scheduler != nil {
		h.world = ensemble.New(cfg, h.start, scheduler.Choose)
		return h
	}
	random := rand.New(rand.NewPCG(cfg.Seed, 0))
	h.world = ensemble.New(cfg, h.start, func(_ *ensemble.Client, n int) int { return random.IntN(n) })
	return h
}

// Lock gives a scheduler the world to step.
func (h *Host) Lock() *ensemble.World {
	h.mu.Lock()
	return h.world
}

// TryLock is for looking at a run that may be stuck with the lock held.
func (h *Host) TryLock() bool { return h.mu.TryLock() }

// Unlock follows [Host.Lock].
func (h *Host) Unlock() { h.mu.Unlock() }

// Do lets f change the world as it is now, and has the consequences follow. f
// must not block. The world calls back into its clients with the lock held.
func (h *Host) Do(f func(*ensemble.World)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.scheduler != nil {
		h.scheduler.Changing()
		f(h.world)
		return
	}
	h.catchUp()
	f(h.world)
	h.drain()
	if next := h.world.NextTimer(); next < h.timerAt && !h.closed {
		h.timerAt = next
		if wait := next - time.Since(h.start); h.timer == nil {
			h.timer = time.AfterFunc(wait, h.onTimer)
		} else {
			h.timer.Reset(wait)
		}
	}
}

// View lets f read the world.
func (h *Host) View(f func(*ensemble.World)) {
	if h.scheduler == nil {
		h.Do(f)
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.scheduler.Viewing()
	f(h.world)
}

func (h *Host) onTimer() { h.Do(func(*ensemble.World) { h.timerAt = ensemble.Never }) }

// catchUp plays out what fell due since the last call, each thing at its own
// time, so that a busy machine expires no session.
func (h *Host) catchUp() {
	w, now := h.world, time.Since(h.start)
	for w.NextTimer() <= now {
		w.Advance(w.NextTimer())
		h.drain()
	}
	w.Advance(now)
}

func (h *Host) drain() {
	for w := h.world; ; {
		if ready := w.Ready(); len(ready) > 0 {
			w.Deliver(ready[0])
		} else if !w.FireTimer() {
			return
		}
	}
}

// Close stops every process and the clock.
func (h *Host) Close() {
	h.Do(func(*ensemble.World) {
		h.closed = true
		for len(h.processes) > 0 {
			h.processes[0].stop()
		}
		for _, p := range h.frozen {
			p.stop()
		}
		if h.timer != nil {
			h.timer.Stop()
		}
	})
}

// Processes returns the clients that are open, oldest first. The caller must
// hold the lock.
func (h *Host) Processes() []*Process { return h.processes }

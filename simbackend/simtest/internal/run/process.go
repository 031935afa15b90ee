package run

import (
	"context"

	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// A Process is one life of a program on a machine. It owns a task, clients and sockets.
type Process struct {
	Client *ensemble.Client

	run     *Run
	service *Service // nil unless it is a service's
	task    *Task    // nil until it starts, and for good if the scenario only borrows its name
	clients []*client
	onDeath []func()
	dead    bool
	leaving bool // it has been told to stop
}

// NewProcess makes the process to which later clients of that name belong.
func (r *Run) NewProcess(name string) (p *Process) {
	r.Do(func() { p = r.newProcess(name, nil) })
	return p
}

// ProcessNamed returns the live process of that name, and makes one if there is none.
func (r *Run) ProcessNamed(name string) (p *Process) {
	r.Do(func() {
		// The dead get their own, so that they cannot come back through it.
		if t := r.current(); t != nil && t.process != nil && t.process.Client.Name == name {
			p = t.process
		} else if p = r.machine(r.World.Client(name)).process; p == nil || p.dead {
			p = r.newProcess(name, nil)
		}
	})
	return p
}

func (r *Run) newProcess(name string, service *Service) *Process {
	p := &Process{Client: r.World.Client(name), run: r, service: service}
	p.Client.Attach(p)
	r.machine(p.Client).process = p
	r.Story.Open(story.Running, name, story.Label(name), "runs")
	return p
}

// Task returns the process's task, or nil.
func (p *Process) Task() *Task { return p.task }

// Dead reports whether the process has crashed or exited. The caller holds the lock.
func (p *Process) Dead() bool { return p.dead }

// OnDeath has f called when it does. The caller holds the lock, as f will.
func (p *Process) OnDeath(f func()) { p.onDeath = append(p.onDeath, f) }

// stands reports whether a pause or a kill stops the process's code. Without
// simgo that is only a service's, and only when it next touches the simulation.
func (p *Process) stands() bool { return p != nil && (p.service != nil || p.run.goroutines != nil) }

// Halted reports whether the process, which may be nil, must run no code for
// now. The caller holds the lock.
func (p *Process) Halted() bool {
	return p.stands() && (p.dead || p.Client.Paused()) && !p.run.verdict.over
}

// Gate blocks the caller while the process, which may be nil, is halted.
func (p *Process) Gate() {
	if p == nil || p.service == nil {
		return
	}
	halted := false
	p.run.Do(func() {
		// The scenario may be using what a dead service has left.
		t := p.run.current()
		halted = p.Halted() && (t == nil || t.process == p)
	})
	if halted {
		p.run.Turn(p, "next step", Eager)
	}
}

// Changed implements [ensemble.Process].
func (*Process) Changed() {}

// Crash implements [ensemble.Process].
func (p *Process) Crash() {
	r := p.run
	p.dead = true
	p.Client.Detach(p)
	r.Story.Close(story.Running, p.Client.Name)
	if p.service != nil && r.goroutines == nil {
		// An ended context would set its shutdown code going.
		for _, c := range p.clients {
			c.Freeze()
		}
	} else {
		for _, t := range r.tasks.all {
			if t.process == p {
				r.Wake(t, t.cancel)
			}
		}
	}
	for _, f := range p.onDeath {
		f()
	}
	if p.service != nil {
		p.Client.Unpause() // The next start is another process.
	}
}

// exit is the process's own end, after which its other goroutines are dead too.
func (p *Process) exit() {
	p.Crash()
	for _, c := range p.clients {
		c.Crash()
	}
}

// Start runs body as the process's task.
func (p *Process) Start(body func(context.Context)) { p.run.Go(p.Client.Name, p, body) }

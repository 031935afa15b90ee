// Package ensemble simulates what clients can observe of a ZooKeeper ensemble
// and of the network that leads to it.
//
// A [World] is a step function: it has no goroutine, reads no clock, and makes
// no choice of its own. Whoever drives it delivers the messages of its ready
// pipes in some order, fires its timers, and injects faults. It is not safe
// for concurrent use.
//
// Replication is instant unless a fault delays it, and a write is evaluated
// when it commits. ZAB's own messages are not modelled.
package ensemble

import (
	"fmt"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/simbackend/internal/tree"
)

// A World is the servers, the network, and the clients' ends of it.
type World struct {
	Config
	// ServersNamed means that a fault or a client has picked out servers, so that their number matters.
	ServersNamed bool
	// Tree is the committed state.
	Tree *tree.Tree
	// Narrator, if set, is told what happens.
	Narrator Narrator
	// OnClientFault, if set, is called before each fault on a client takes effect.
	OnClientFault func(*Client, fault.Fault)
	// OnStoreRequest, if set, is shown each transaction, or nil for a grant. It may have the store refuse
	// that, or answer a read from some revisions ago, as another server behind a balancer would.
	OnStoreRequest func(*Client, *kvstore.Txn) (behind int64, refusal error)
	// Fired counts the faults that have taken effect, by kind.
	Fired [fault.KindPromote + 1]int

	choose func(client *Client, n int) int
	start  time.Time
	now    time.Duration
	timers timerHeap
	serial int // numbers timers and connections

	store       *store // nil unless Config.Store is set
	servers     []*server
	leader      *server // the last one elected, while it leads; only it can commit
	zxid        int64
	inFlight    []proposal // the writes in flight when the last leader was deposed
	lastLeader  *server    // that leader
	election    *Timer
	sweeper     *Timer
	holdCommits bool // set while a write is delivered that a fault is to interrupt
	retry       bool // a waiting connection may be able to go on

	sessions    map[int64]*session
	lastSession int64
	clients     []*Client
	byName      map[string]*Client
	lastClient  int
	ready       []*Pipe
	armed       []*armedFault
	corruption  error
	observers   []Observer
}

// A Narrator describes a run to a person.
type Narrator interface {
	// Served is told of each answer as a server decides it.
	Served(c *Conn, request, reply *Message)
	// Injected is told of each fault as it takes effect, whether its target is the
	// leader, and which request was in flight, if any.
	Injected(f fault.Fault, leader bool, caught *coord.Op)
	// Committed is told when a store commits a transaction for a request, and Notified
	// when a client of a store gets an event.
	Committed(c *Conn, op *coord.Op)
	Notified(c *Client, e coord.Event)
	// Noted is told of whatever else the servers do.
	Noted(description string)
}

// An Observer is told when a server may have stopped or started, or a client
// may have begun or ceased to be refused. It must not change the world.
type Observer interface{ Observe(*World) }

// AddObserver adds an observer.
func (w *World) AddObserver(o Observer) { w.observers = append(w.observers, o) }

// RemoveObserver removes an observer.
func (w *World) RemoveObserver(o Observer) { w.observers = remove(w.observers, o) }

func (w *World) tellObservers() {
	for _, o := range w.observers {
		o.Observe(w)
	}
}

// New returns a serving ensemble whose clock reads start. choose returns a
// number from 0 to n-1, on behalf of a client or, for nil, of the servers.
func New(cfg Config, start time.Time, choose func(client *Client, n int) int) *World {
	w := &World{
		Config: cfg, Tree: tree.New(), choose: choose, start: start,
		sessions: map[int64]*session{}, byName: map[string]*Client{},
	}
	w.election, w.sweeper = w.NewTimer(w.elect), w.NewTimer(w.sweep)
	for id := 1; id <= cfg.Servers; id++ {
		w.servers = append(w.servers, w.newServer(id))
	}
	if cfg.Store {
		w.store = &store{leases: map[int64]*lease{}}
		w.direct().Do(coord.SyncOp()) // It creates the root.
	}
	w.install(w.servers[cfg.Servers-1], w.servers)
	return w
}

// Now returns the time since the start.
func (w *World) Now() time.Duration { return w.now }

// Zxid returns the last committed write.
func (w *World) Zxid() int64 { return w.zxid }

// Choose makes a choice on behalf of a client.
func (w *World) Choose(client *Client, n int) int {
	if n < 2 {
		return 0
	}
	return w.choose(client, n)
}

func (w *World) wallClock() time.Time { return w.start.Add(w.now) }

// nextMultiple returns the first multiple of period strictly after t.
func nextMultiple(t, period time.Duration) time.Duration { return (t/period + 1) * period }

func (w *World) note(format string, args ...any) {
	if w.Narrator != nil {
		w.Narrator.Noted(fmt.Sprintf(format, args...))
	}
}

// settle ends every step: it serves the connections that can now go on, and then checks the
// ensemble's invariants.
func (w *World) settle() {
	for w.retry {
		w.retry = false
		for _, s := range w.servers {
			waiting := s.waiting
			s.waiting = nil
			for _, c := range waiting {
				c.waiting = false
				w.serve(c)
			}
		}
	}
	for _, s := range w.servers {
		assert(s.applied <= w.zxid, "a server is ahead of the log")
		assert(s.role != leading || s == w.leader || !w.hasQuorum(s), "two leaders have a quorum")
		assert(s.serving() || len(s.conns) == 0, "a server that is not serving has clients")
	}
	assert(w.leader == nil || w.leader.applied == w.zxid, "the leader is behind the log")
}

// Check checks the invariants of the whole tree, which is too slow to do at every step. It also
// returns any [World.Corruption].
func (w *World) Check() error {
	if w.corruption != nil {
		return w.corruption
	}
	if w.store != nil {
		return w.direct().Check()
	}
	return w.Tree.Check(w.zxid, func(id int64) bool { return w.sessions[id] != nil })
}

func assert(ok bool, otherwise string) {
	if !ok {
		panic("bug in the simulator: " + otherwise)
	}
}

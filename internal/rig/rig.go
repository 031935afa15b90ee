// Package rig runs real servers for a test, behind proxies that cause the faults
// of package [fault]. It knows no wire protocol: zktest and etcdtest add theirs.
//
// Another module imports this package and package proc, and users may pair it
// with a later release of this one. So both stay compatible, as if exported.
package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/proc"
)

// patience bounds every wait for the servers, even on a very busy machine.
const patience = 2 * time.Minute

// A Protocol is what a rig must know of one kind of server.
type Protocol struct {
	// Package and Server name the caller and its kind of server, in messages.
	Package, Server string
	// Carry joins a client to its server, until either leaves.
	Carry func(*Link)
	// FindLeader returns the one leader among servers, if at least need of them serve.
	FindLeader func(ctx context.Context, servers []int, need int) (int, error)
	// Started returns nil once a server answers, with or without a quorum.
	Started func(ctx context.Context, server int) error
}

// A Session is what [fault.Expire] ends. It must be comparable.
type Session interface {
	End(ctx context.Context, leader int) error
}

// A Rig is a set of servers, their clients, and the faults in force. Its methods
// are safe for concurrent use.
type Rig struct {
	t        testing.TB
	protocol Protocol
	group    *proc.Group
	shared   *Endpoint // for all who connect through Addrs

	ctx    context.Context // ends when the cluster stops
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	// procMu orders the starting and killing of processes, which is too slow to
	// do under mu. It is taken before mu.
	procMu sync.Mutex

	mu      sync.Mutex
	changed sync.Cond // on mu: traffic that is held up should look again
	servers []*server
	clients []*client
	named   map[string]*client
	effects []*effect
	traps   []*trap
}

// New returns a rig without servers, which stops when the test ends. Add them,
// give each a command, and inject [fault.Heal].
func New(t testing.TB, p Protocol) (*Rig, error) {
	group, err := proc.NewGroup()
	if err != nil {
		return nil, err
	}
	r := &Rig{t: t, protocol: p, group: group, named: map[string]*client{}}
	r.changed.L = &r.mu
	r.ctx, r.cancel = context.WithCancel(context.Background())
	t.Cleanup(r.stop)
	r.shared, err = r.openEndpoint("", false)
	return r, err
}

// Group holds the servers' folders.
func (r *Rig) Group() *proc.Group { return r.group }

func (r *Rig) stop() {
	r.mu.Lock()
	var open []coord.Coordinator
	for _, cl := range slices.Clone(r.clients) {
		// A goodbye could wait on a fault, and the servers are going too.
		open = append(open, r.crash(cl)...)
	}
	r.cancel()
	r.mu.Unlock()
	for _, conn := range open {
		conn.Close()
	}
	r.tasks.Wait()
	r.Report(r.reconcile())
	for _, s := range r.list() {
		s.ports.Release()
	}
	if err := r.group.Close(); err != nil {
		r.t.Errorf("%s: %v", r.protocol.Package, err)
	}
}

// Report fails the test for an error that has no caller to go to.
func (r *Rig) Report(err error) {
	if err != nil && !errors.Is(err, errStopped) {
		r.t.Errorf("%s: %v", r.protocol.Package, err)
	}
}

var errStopped = fmt.Errorf("the cluster has stopped with its test: %w", os.ErrClosed)

// Route opens a proxy by which one server calls another, and returns its
// address. A connection lasts until serve returns.
func (r *Rig) Route(from, to int, serve func(ctx context.Context, caller net.Conn)) (string, error) {
	return r.listen(r.ctx, r.unlessSevered(from, to, serve))
}

// RouteOn is Route on a listener of the caller's, which the rig then closes.
func (r *Rig) RouteOn(l net.Listener, from, to int, serve func(ctx context.Context, caller net.Conn)) {
	r.accept(r.ctx, l, r.unlessSevered(from, to, serve))
}

func (r *Rig) unlessSevered(from, to int, serve func(context.Context, net.Conn)) func(context.Context, context.CancelFunc, net.Conn) {
	return func(ctx context.Context, _ context.CancelFunc, conn net.Conn) {
		if r.admit(ctx, r.Severed(from, to)) {
			serve(ctx, conn)
		}
	}
}

// Severed is shut while either server is isolated.
func (r *Rig) Severed(a, b int) Gate {
	return func() bool {
		return r.serverHas(r.servers[a-1], fault.KindIsolate) || r.serverHas(r.servers[b-1], fault.KindIsolate)
	}
}

// Lagging is Severed, and also shut while the follower lags.
func (r *Rig) Lagging(follower, leader int) Gate {
	severed := r.Severed(follower, leader)
	return func() bool { return severed() || r.serverHas(r.servers[follower-1], fault.KindLag) }
}

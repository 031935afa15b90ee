package simbackend_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/internal/client"
	"github.com/paddock/paddock/internal/zkrules"
	"github.com/paddock/paddock/simbackend/simtest"
)

// scriptedScenarios play a client against a [scriptedBackend], and use no simulated server.
var scriptedScenarios = []exactScenario{
	{name: "servers in turn", play: serversInTurn, runs: 20},
	{name: "spreading out", play: spreadingOut, runs: 2},
	{name: "through the driver", play: throughTheDriver, runs: 8},
	{name: "silent handshakes", play: silentHandshakes, runs: 50},
	{name: "changing servers", play: changingServers, runs: 30},
	{name: "failed connect", play: failedConnect, runs: 80},
	{name: "turned away", play: turnedAway, runs: 60},
	{name: "poison read", play: poisonRead, runs: 16},
	{name: "last failure", play: lastFailure, runs: 50},
	{name: "late write", play: lateWriteHolder, runs: 16},
	{name: "proofs", play: leaseFromProofs, runs: 60},
	{name: "other grants", play: otherGrants, runs: 16},
	{name: "suspended", play: suspended, runs: 70},
	{name: "refused renewals", play: refusedRenewals, runs: 40},
	{name: "giving up", play: givingUp, runs: 100},
	{name: "evidence", play: zooKeepersEvidence, runs: 24},
	{name: "first lease", play: zooKeepersFirstLease, runs: 8},
	{name: "ends of sessions", play: endsOfSessions, runs: 24},
	{name: "close", play: closeInAnyState, runs: 80},
	{name: "close without a word", play: closeWithoutAWord, runs: 10},
	{name: "ended contexts", play: endedContexts, runs: 2},
	{name: "logged states", play: loggedStates, runs: 20},
	{name: "filling database", play: fillingDatabase, runs: 8},
	{name: "falling zxids", play: fallingZxids, runs: 16},
	{name: "blocked logger", play: blockedLogger, runs: 5},
	{name: "well formed", play: wellFormed, runs: 8},
	{name: "own buffers", play: ownBuffers, runs: 8},
	{name: "shapes of results", play: shapesOfResults, runs: 2},
	{name: "ids", play: distinctIDs, runs: 8},
	{name: "places in line", play: placesInLine, runs: 40},
	{name: "lost in flight", play: lostInFlight, runs: 20},
	{name: "first session binds", play: firstSessionBinds, runs: 24},
	{name: "expiry while counting", play: expiryWhileCounting, runs: 6},
	{name: "new namespace", play: newNamespace, runs: 100},
	{name: "throttled namespace", play: throttledNamespace, runs: 1},
	{name: "lost namespace", play: lostNamespace, runs: 200},
	{name: "lost namespace and write", play: lostNamespaceAndWrite, runs: 1},
	{name: "restored watches", play: restoredWatches, runs: 80},
	{name: "restored streams", play: restoredStreams, runs: 50},
	{name: "given up before the bulk", play: givenUpBeforeTheBulk, runs: 4},
	{name: "last events", play: lastEvents, runs: 100},
	{name: "abandoned stream", play: abandonedStream, runs: 80},
	{name: "watches that interfere", play: watchesThatInterfere, runs: 60},
	{name: "widening watch", play: wideningWatch, runs: 10},
	{name: "raised zxids", play: raisedZxids, runs: 6},
}

var errReset = errors.New("reset")

// A scriptedBackend is one whose servers a scenario plays by hand. It can do all that package
// driver allows a backend, of which the simulator does only a part, and it fails the run if the
// client breaks that package's promises.
type scriptedBackend struct {
	*manualClock
	client   *client.Client
	rules    client.Rules
	servers  []string
	timeout  time.Duration // which the servers grant
	sessions int64         // so far
	open     *scriptedConn
	noBulk   bool // it cannot set watches in bulk
	closes   atomic.Int32
}

// The kinds of server that a scriptedBackend can stand for.
func plainRules(*coord.Config) client.Rules  { return client.NoRules{} }
func storeRules(*coord.Config) client.Rules  { return client.StoreRules{} }
func zkRules(cfg *coord.Config) client.Rules { return zkrules.New(cfg) }

// newScripted returns a backend with a client that has yet to start. It draws the session timeout.
func newScripted(s *simtest.Sim, servers int, rules func(*coord.Config) client.Rules, opts ...coord.Option) *scriptedBackend {
	timeout := coord.WithSessionTimeout(oneOf(s, 10*time.Second, 2*time.Second, 40*time.Second))
	cfg, err := coord.NewConfig(append([]coord.Option{timeout}, opts...)...)
	require.NoError(s, err)
	b := &scriptedBackend{manualClock: &manualClock{sim: s, chance: s.Choose}, rules: rules(&cfg), timeout: cfg.SessionTimeout}
	b.servers = []string{"one", "two", "three", "four", "five", "six"}[:servers]
	b.now.Store(int64(oneOf(s, 0, time.Hour)))
	b.client = client.New(cfg, b, b.rules, b.manualClock)
	return b
}

func (b *scriptedBackend) Servers() []string { return slices.Clone(b.servers) }

func (b *scriptedBackend) Dial(link driver.Link, h driver.Handshake) driver.Conn {
	if b.open != nil || b.closes.Load() > 0 {
		b.sim.Errorf("the client has dialled beside an open connection, or after closing its backend")
	}
	b.open = &scriptedConn{Link: link, Handshake: h, backend: b}
	return b.open
}

func (b *scriptedBackend) Close() {
	if b.closes.Add(1) > 1 || b.open != nil {
		b.sim.Errorf("the client has closed its backend twice, or before its connection")
	}
}

// settle lets every goroutine run for d, while the client's clock stands still. The client's
// lock, which Stats takes, orders what they do to the backend with what the scenario does.
func (b *scriptedBackend) settle(d time.Duration) {
	b.client.Stats()
	time.Sleep(d)
	b.client.Stats()
}

// A laterResult is what a call on a goroutine of its own will return.
type laterResult[T any] struct {
	backend *scriptedBackend
	value   chan T
}

// inBackground makes a call, and returns once it has finished or is blocked.
func inBackground[T any](b *scriptedBackend, call func() T) laterResult[T] {
	r := laterResult[T]{b, make(chan T, 1)}
	go func() { r.value <- call() }()
	b.settle(1)
	return r
}

func (r laterResult[T]) returned() bool {
	r.backend.settle(1)
	return len(r.value) > 0
}

func (r laterResult[T]) get() T {
	require.True(r.backend.sim, r.returned(), "the call still waits")
	return <-r.value
}

func (b *scriptedBackend) start(ctx context.Context) laterResult[error] {
	return inBackground(b, func() error { return b.client.Start(ctx) })
}

func (b *scriptedBackend) batch(ctx context.Context, ops ...coord.Op) laterResult[[]coord.Result] {
	return inBackground(b, func() []coord.Result { return b.client.Batch(ctx, ops...) })
}

// connect starts the client, whose namespace exists, and returns its first connection.
func (b *scriptedBackend) connect() *scriptedConn {
	started := b.start(b.sim.Context())
	c := b.dialed().accept()
	for !started.returned() {
		c.reply(coord.Result{})
	}
	require.NoError(b.sim, started.get())
	c.taken()
	return c
}

// dialed lets time go by until a connection is open.
func (b *scriptedBackend) dialed() *scriptedConn {
	b.pause()
	return b.open
}

// pause is dialed for a scenario that asks how long it took.
func (b *scriptedBackend) pause() time.Duration { return b.await(func() bool { return b.open != nil }) }

// after returns the server that follows another in the list.
func (b *scriptedBackend) after(server string) string {
	return b.servers[(slices.Index(b.servers, server)+1)%len(b.servers)]
}

func (b *scriptedBackend) session() coord.Session {
	session, err := b.client.Session(b.sim.Context())
	require.NoError(b.sim, err)
	return session
}

// askAlive calls Alive, whose result is nil if it fails.
func (b *scriptedBackend) askAlive() laterResult[context.Context] {
	session := b.session()
	return inBackground(b, func() context.Context {
		alive, _ := session.Alive(b.sim.Context())
		return alive
	})
}

// alive returns an Alive context, and answers the renewal if it takes one.
func (b *scriptedBackend) alive() context.Context {
	asked := b.askAlive()
	if !asked.returned() {
		b.open.renew()
	}
	return asked.get()
}

// closeClient closes a client that is connected.
func (b *scriptedBackend) closeClient() {
	closed := inBackground(b, b.client.Close)
	b.open.Lost(nil)
	require.NoError(b.sim, closed.get())
}

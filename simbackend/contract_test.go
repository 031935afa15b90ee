package simbackend_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest"
)

// TestExploreContract holds clients to package coord's promises. Each search has a few kinds of
// fault, so that those often strike together.
func TestExploreContract(t *testing.T) {
	for _, mix := range []struct {
		name  string
		kinds []fault.Kind
	}{
		{"connections", []fault.Kind{fault.KindLoseReply, fault.KindLoseRequest, fault.KindDropConnection, fault.KindDelay, fault.KindThrottle}},
		{"sessions", []fault.Kind{fault.KindPartition, fault.KindRefuse, fault.KindPause, fault.KindRevokeLeases, fault.KindDriftClock}},
		{"servers", []fault.Kind{fault.KindLag, fault.KindIsolate, fault.KindRestartServer, fault.KindLagWatches, fault.KindCompact, fault.KindDropConnection}},
	} {
		for _, backend := range []string{"zk", "store"} {
			opts := []simtest.Option{simtest.WithFaults(mix.kinds...), simtest.WithRuns(120)}
			if backend == "store" {
				opts = append(opts, simtest.WithStore(), simtest.WithRuns(80))
			}
			t.Run(mix.name+"/"+backend, func(t *testing.T) { simtest.Explore(t, drawnRequests, opts...) })
		}
	}
	steadyClocks := simtest.WithFaults(slices.DeleteFunc(fault.Kinds(), func(k fault.Kind) bool {
		return k == fault.KindSkewClock || k == fault.KindDriftClock || k == fault.KindRestore // A TTL goes by the clients' clocks.
	})...)
	t.Run("lifetime/zk", func(t *testing.T) { simtest.Explore(t, lifetime, steadyClocks, simtest.WithRuns(300)) })
	t.Run("lifetime/store", func(t *testing.T) {
		simtest.Explore(t, lifetime, steadyClocks, simtest.WithRuns(150), simtest.WithStore())
	})
	for _, each := range slices.Concat(exactScenarios, storeScenarios) {
		for backend, opts := range map[string][]simtest.Option{"zk": nil, "store": {simtest.WithStore()}} {
			if each.only == "" || each.only == backend {
				t.Run(each.name+"/"+backend, func(t *testing.T) {
					simtest.Explore(t, each.play, slices.Concat([]simtest.Option{simtest.WithFaults(), simtest.WithRuns(each.runs)}, opts, each.opts)...)
				})
			}
		}
	}
	for _, each := range scriptedScenarios {
		t.Run("scripted/"+each.name, func(t *testing.T) { simtest.Explore(t, each.play, simtest.WithFaults(), simtest.WithRuns(each.runs)) })
	}
	exploreStoreTables(t)
	t.Run("restored", func(t *testing.T) {
		simtest.Explore(t, restored, simtest.WithFaults(fault.KindDelay, fault.KindRefuse, fault.KindLoseReply), simtest.WithRuns(60), simtest.WithStore())
	})
	t.Run("settling", func(t *testing.T) {
		simtest.Explore(t, settling, simtest.WithFaults(fault.KindStallRequests, fault.KindRestartServer, fault.KindLag), simtest.WithRuns(600))
	})
	t.Run("settling on a store", func(t *testing.T) {
		simtest.Explore(t, settling, simtest.WithFaults(fault.KindDelay, fault.KindRestartServer, fault.KindLag), simtest.WithRuns(300), simtest.WithStore())
	})
	t.Run("throttled holder", func(t *testing.T) {
		simtest.Explore(t, busyHolder, simtest.WithFaults(fault.KindThrottle, fault.KindIsolate), simtest.WithRuns(200))
	})
	t.Run("busy holder", func(t *testing.T) {
		simtest.Explore(t, busyHolder, simtest.WithFaults(fault.KindPartition, fault.KindIsolate, fault.KindDriftClock), simtest.WithRuns(300))
	})
}

// paths are the nodes that requests are drawn for, parents first.
var paths = []string{"/a", "/a/b", "/a/c", "/a/b/d", "/e"}

// A requester sends drawn requests through one client, and checks what it gets.
type requester struct {
	*simtest.Sim
	coord.Coordinator
	bare     coord.Coordinator // with no history
	name     string
	window   int
	watches  watchBook
	versions map[string]int32 // as last read
	writes   int
}

// drawnRequests has three clients send any request, alone or in a batch, with and without watches,
// and cancel some. Afterwards each reads everything, before and after another changes it all.
func drawnRequests(s *simtest.Sim) {
	require.NoError(s, s.Preload(map[string][]byte{"/ns/a/b": []byte("first")}))
	admin := s.Client("admin", coord.WithNamespace("/ns"), coord.WithSessionTimeout(40*time.Second))
	history, err := linearizability.NewTree(s.Context(), admin)
	require.NoError(s, err)
	s.Check(history)
	admin = history.Wrap("admin", admin)
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()

	alive := watchLeases(s)
	var all []*requester
	for _, name := range []string{"a", "b", "c"} {
		r := &requester{Sim: s, name: name, window: []int{10, 1, 2}[s.Choose(3)], versions: map[string]int32{}}
		c := s.Client(name, coord.WithNamespace("/ns"), coord.WithMaxInFlight(r.window), coord.WithMaxRequestSize(largestRequest))
		defer followStates(s, c)()
		r.Coordinator, r.bare, all = history.Wrap(name, c), c, append(all, r)
	}
	for _, r := range all {
		s.Go(r.name, func(context.Context) {
			if r.name != "a" {
				alive(ctx, r.Coordinator)
			}
			for range 6 {
				r.step(ctx)
			}
			if r.name == "c" {
				r.sendMalformed(ctx)
				require.NoError(s, r.Close())
			}
		})
	}
	s.Wait()

	for _, r := range all[:2] {
		r.readAll(ctx, true)
	}
	if s.Choose(3) > 0 {
		require.NoError(s, s.Inject(ctx, fault.Refuse("a").For(time.Second)))
	}
	for _, path := range paths {
		admin.Batch(ctx, [][]coord.Op{
			{coord.CreateOp(path, nil), coord.SetOp(path, []byte("last"), coord.AnyVersion)}, {coord.DeleteOp(path, coord.AnyVersion)}, nil,
			{coord.DeleteOp(path, coord.AnyVersion), coord.CreateOp(path, nil)},
		}[s.Choose(4)]...)
	}
	for _, r := range all[:2] {
		r.readAll(ctx, false)
		require.Equal(s, [2]int{}, [2]int{r.Stats().InFlight, r.Stats().Waiting}, "requests in flight and waiting")
	}
}

func (r *requester) drawWrite(inMulti bool) coord.Op {
	path, version := paths[r.Choose(len(paths))], coord.AnyVersion
	if r.Choose(3) == 1 {
		version = r.versions[path]
	}
	r.writes++
	data := fmt.Append(nil, r.name, r.writes, strings.Repeat(".", 600*(r.Choose(6)/5)))
	switch kind := r.Choose(10); {
	case kind < 3:
		return coord.SetOp(path, data, version)
	case kind < 5:
		return coord.DeleteOp(path, version)
	case kind == 5 && inMulti:
		return coord.CheckOp(path, version)
	case kind == 5:
		return coord.CreateOp(path, data, coord.TTL(time.Second))
	case kind == 6:
		return coord.CreateOp(path+"/s-", data, coord.Sequential|coord.Ephemeral*coord.Mode(r.Choose(2)))
	}
	return coord.CreateOp(path, data, []coord.Mode{0, coord.Ephemeral, coord.Container}[r.Choose(3)])
}

func (r *requester) draw() coord.Op {
	path := paths[r.Choose(len(paths))]
	switch kind := r.Choose(12); {
	case kind < 4:
		return r.drawWrite(false)
	case kind < 6:
		ops := make([]coord.Op, 1+r.Choose(4))
		for i := range ops {
			ops[i] = r.drawWrite(true)
		}
		return coord.MultiOp(ops...)
	case kind < 10:
		return coord.Op{Kind: []coord.OpKind{coord.OpGet, coord.OpChildren, coord.OpExists}[r.Choose(3)], Path: path, Watch: r.Choose(3) < 2}
	case kind == 10:
		return []coord.Op{coord.WatchOp(path), coord.WatchTreeOp(path)}[r.Choose(2)]
	}
	return []coord.Op{coord.SyncOp(), coord.GetACLOp(path), coord.ChildrenOp("/"), r.wide()}[r.Choose(4)]
}

// wide returns a transaction with more paths than a store lets share a commit.
func (r *requester) wide() coord.Op {
	var ops []coord.Op
	for i := range 22 {
		ops = append(ops, coord.CreateOp(fmt.Sprint("/a/wide", i), nil))
	}
	return coord.MultiOp(append(ops, coord.SetOp("/a", nil, coord.AnyVersion))...)
}

// malformed are requests that a client must refuse, with the error for each.
var malformed = map[error][]coord.Op{
	coord.ErrInvalid: {
		coord.GetOp("no slash"), {Path: "/a"}, {Kind: coord.OpWatch + 1, Path: "/a"}, coord.MultiOp(coord.GetOp("/a")), coord.CheckOp("/a", 0),
		{Kind: coord.OpWatch, Path: "/a"}, {Kind: coord.OpGet, Path: "/a", Recursive: true}, {Kind: coord.OpDelete, Path: "/e", Watch: true},
		coord.CreateOp("/e", nil, coord.Container|coord.Ephemeral), coord.CreateOp("/e", nil, coord.TTL(time.Microsecond)),
		coord.CreateOp("/e", nil, coord.TTL(1<<62)), coord.CreateOp("/e", nil, coord.Ephemeral, coord.TTL(time.Second)),
		coord.MultiOp(coord.CreateOp("/e", nil, coord.TTL(time.Second))), coord.CreateOp("/e/", nil),
	},
	coord.ErrInvalidACL: {coord.SetACLOp("/a", nil, 0), {Kind: coord.OpCreate, Path: "/e", ACL: []coord.ACL{}}},
	coord.ErrTooLarge:   {coord.SetOp("/a", make([]byte, largestRequest), coord.AnyVersion)},
}

const largestRequest = 8 << 10

// sendMalformed sends one of those ahead of a good request, which it must not hold up.
func (r *requester) sendMalformed(ctx context.Context) {
	want := []error{coord.ErrInvalid, coord.ErrInvalid, coord.ErrInvalidACL, coord.ErrTooLarge}[r.Choose(4)]
	op := malformed[want][r.Choose(len(malformed[want]))]
	results := r.bare.Batch(ctx, op, coord.SyncOp())
	require.ErrorIs(r, results[0].Err, want, "%v %q", op.Kind, op.Path)
	require.Zero(r, results[0].SessionID, "it was sent")
	r.checkError(ctx, coord.SyncOp(), results[1].Err)
}

// step sends one batch. It may cancel it while it is under way, or afterwards, which frees its watches.
func (r *requester) step(ctx context.Context) {
	ops := make([]coord.Op, 1+r.Choose(3))
	for i := range ops {
		ops[i] = r.draw()
	}
	ctx, cancel := context.WithCancel(ctx)
	switch r.Choose(12) {
	case 5:
		cancel()
	case 6:
		defer cancel()
	case 7:
		go func() {
			_, _ = r.Session(ctx) // That takes one step.
			cancel()
		}()
	default:
		context.AfterFunc(ctx, cancel)
	}
	r.send(ctx, ops...)
	require.LessOrEqual(r, r.Stats().InFlight, r.window)
	time.Sleep([]time.Duration{0, 0, time.Millisecond, 3 * time.Second}[r.Choose(4)])
}

func (r *requester) send(ctx context.Context, ops ...coord.Op) {
	r.watches.collect(r)
	over := ctx.Err() != nil
	results := r.Batch(ctx, ops...)
	for i, result := range results {
		require.False(r, over && result.SessionID != 0, "a request was sent although its context had ended")
		r.checkError(ctx, ops[i], result.Err)
		if result.Err == nil && ops[i].Kind == coord.OpGet {
			r.versions[ops[i].Path] = result.Stat.Version
		}
	}
	r.watches.note(ctx, r, ops, results)
}

// checkError fails unless an error names its request and has a cause. The history judges those about nodes.
func (r *requester) checkError(ctx context.Context, op coord.Op, err error) {
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	var named *coord.Error
	switch stats := r.Stats(); {
	case err == nil:
	case !errors.As(err, &named) || (op.Kind != coord.OpMulti && op.Kind != coord.OpSync && named.Path != op.Path):
		r.Errorf("the error of %v %q does not name it: %v", op.Kind, op.Path, err)
	case is(coord.ErrUnknownOutcome) && !op.Kind.IsWrite(),
		is(context.Canceled) && ctx.Err() == nil, is(coord.ErrSessionExpired) && stats.Expiries == 0:
		r.Errorf("%v %q has no reason to fail with: %v", op.Kind, op.Path, err)
	case !is(coord.ErrNoNode, coord.ErrNodeExists, coord.ErrBadVersion, coord.ErrNotEmpty, coord.ErrEphemeralParent,
		coord.ErrUnknownOutcome, coord.ErrAborted, coord.ErrThrottled, coord.ErrSessionExpired, context.Canceled):
		r.Errorf("%v %q has an error that the contract lacks: %v", op.Kind, op.Path, err)
	}
}

// readAll reads each node and its children in a batch of its own, the first of which may wait out a reconnect.
func (r *requester) readAll(ctx context.Context, watch bool) {
	for _, path := range paths {
		r.send(ctx, coord.Op{Kind: coord.OpExists, Path: path, Watch: watch}, coord.Op{Kind: coord.OpChildren, Path: path, Watch: watch})
	}
}

// followStates checks that a client's states follow each other as they may. Its result closes the
// client, and compares them with the client's counts.
func followStates(s *simtest.Sim, c coord.Coordinator) (end func()) {
	next := map[coord.Status][]coord.Status{
		0:                  {coord.Connected},
		coord.Connected:    {coord.Disconnected, coord.Expired, coord.Closed},
		coord.Reconnected:  {coord.Disconnected, coord.Expired, coord.Closed},
		coord.Disconnected: {coord.Reconnected, coord.Expired, coord.Closed},
		coord.Expired:      {coord.Connected, coord.Closed},
	}
	counts, done := map[coord.Status]int{}, make(chan struct{})
	go func() {
		defer close(done)
		var last coord.State
		for now := range c.States(s.Context()) {
			newSession := now.Status == coord.Connected
			if !slices.Contains(next[last.Status], now.Status) || (now.Status != coord.Closed && newSession == (now.SessionID == last.SessionID)) || now.Timeout <= 0 || now.Server == "" {
				s.Errorf("the state %+v has followed %+v", now, last)
			}
			last, counts[now.Status] = now, counts[now.Status]+1
		}
	}()
	return func() {
		require.NoError(s, c.Close())
		<-done
		stats := c.Stats()
		require.Equal(s, []int{stats.Reconnects, stats.Expiries, 1}, []int{counts[coord.Reconnected], counts[coord.Expired], counts[coord.Closed]})
		require.ErrorIs(s, c.Sync(s.Context()), coord.ErrClosed)
	}
}

// watchLeases fails a run in which an Alive context outlasts its session, or would if nothing more
// were heard of its client. Its result takes one from a client.
func watchLeases(s *simtest.Sim) (alive func(context.Context, coord.Coordinator) context.Context) {
	contexts, h := map[int64]context.Context{}, host.Of(s.Ensemble)
	s.Invariant("an Alive context ends before its session", func() (err error) {
		for _, id := range slices.Sorted(maps.Keys(contexts)) {
			if contexts[id].Err() == nil && !slices.ContainsFunc(s.Sessions(), func(session simbackend.Session) bool { return session.ID == id }) {
				return errors.New("one has not")
			}
		}
		h.View(func(w *ensemble.World) {
			for _, p := range h.Processes() {
				if expiry := w.ExpiryAtLeader(p.Client); !w.Store && p.LeaseEnd() > max(expiry, w.Now()) {
					err = fmt.Errorf("that of %s lasts until %v, and its session until %v", p.Client.Name, p.LeaseEnd(), expiry)
				}
			}
		})
		return err
	})
	return func(ctx context.Context, c coord.Coordinator) context.Context {
		for ctx.Err() == nil {
			session, err := c.Session(ctx)
			if err != nil {
				break
			}
			if alive, err := session.Alive(ctx); err == nil {
				contexts[session.ID()] = alive
				return alive
			}
		}
		return ctx
	}
}

// busyHolder writes for as long as it is sure of its session.
func busyHolder(s *simtest.Sim) {
	alive, pause := watchLeases(s), time.Duration(300+900*s.Choose(3))*time.Millisecond
	s.Process("a", func(ctx context.Context, c coord.Coordinator) {
		sure := alive(ctx, c)
		for end := time.Now().Add(8 * time.Second); sure.Err() == nil && time.Now().Before(end); time.Sleep(pause) {
			_, _ = c.Create(sure, "/n-", nil, coord.Sequential)
		}
		time.Sleep(15 * time.Second)
	})
}

// settling reads after each write whose outcome is unknown. What that shows must stand, however
// often the connection then breaks.
func settling(s *simtest.Sim) {
	s.Process("a", func(ctx context.Context, c coord.Coordinator) {
		session, err := c.Session(ctx)
		var absent []string
		for i := 0; i < 2 && (err == nil || errors.Is(err, coord.ErrUnknownOutcome)); i++ {
			path := fmt.Sprint("/", i)
			if _, err = session.Create(ctx, path, nil); errors.Is(err, coord.ErrUnknownOutcome) {
				if exists, _, err := session.Exists(ctx, path); err == nil && !exists {
					absent = append(absent, path)
				}
			}
		}
		time.Sleep(10 * time.Second)
		for _, path := range absent {
			_, exists := s.Node(path)
			require.False(s, exists, "%s was created after a read had shown that it was not", path)
		}
	})
	for range s.Choose(7) {
		time.Sleep(100 * time.Millisecond)
		require.NoError(s, s.Inject(s.Context(), fault.DropConnection("a")))
	}
}

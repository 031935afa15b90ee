package recipetest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// lockModels are those of locks and leases, and those that span the recipes.
var lockModels = []namedModel{
	{"Line", lineModel, 120, 15}, {"Outage", outageModel, 12, 2}, {"Foreign", foreignModel, 40, 4}, {"Peers", peersModel, 60, 6},
	{"Losses", lossesModel, 40, 8}, {"Costs", costsModel, 12, 0}, {"Stopping", stoppingModel, 40, 8}, {"Places", placesModel, 200, 25},
}

// A line is the contenders for a lock, in order.
type line struct {
	*modelRun
	recipe  string
	permits int
	waiting []*contender
	token   int64 // the highest of a holder that was alone

	mu             sync.Mutex
	traced, losses map[string]int // what the trace has said, and what it should
}

type contender struct {
	client  int
	shared  bool
	cancel  func()
	granted chan *recipes.Lease // gets nil after a cancellation
	lease   *recipes.Lease
}

// A lockHandle is one client's recipe, whichever kind of lock that is. Its functions are by whether they share.
type lockHandle struct {
	lock, try  map[bool]acquireFunc
	contenders func(context.Context) ([]recipes.Contender, error)
	rw         *recipes.RWMutex
}

func (l *line) handle(c coord.Coordinator, id string) (h lockHandle) {
	count := func(what string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.traced[what]++
	}
	c = recipes.Traced(c, recipes.Trace{
		Waited: func(_ context.Context, w recipes.Wait) {
			count(fmt.Sprint(w.Recipe, w.Path, " granted ", w.Err == nil))
		},
		Held: func(_ context.Context, h recipes.Hold) { count(fmt.Sprint(h.Recipe, h.Path, " lost ", h.Lost)) },
	})
	only := func(f acquireFunc) map[bool]acquireFunc { return map[bool]acquireFunc{false: f} }
	switch l.recipe {
	case "Mutex":
		m := recipes.NewMutex(c, lockPath, recipes.WithID(id))
		return lockHandle{lock: only(m.Lock), try: only(m.TryLock), contenders: m.Contenders}
	case "MultiMutex":
		m := recipes.NewMultiMutex(c, []string{lockPath + "2", lockPath})
		return lockHandle{lock: only(m.Lock), try: only(m.TryLock)}
	case "Semaphore":
		m := recipes.NewSemaphore(c, lockPath, l.permits)
		return lockHandle{lock: only(m.Acquire), try: only(m.TryAcquire)}
	case "Election":
		e := recipes.NewElection(c, lockPath, id)
		return lockHandle{lock: only(e.Campaign), contenders: e.Contenders}
	}
	m := recipes.NewRWMutex(c, lockPath)
	return lockHandle{lock: map[bool]acquireFunc{false: m.Lock, true: m.RLock}, try: map[bool]acquireFunc{false: m.TryLock, true: m.TryRLock}, rw: m}
}

func (l *line) expectTrace(what ...any) { l.losses[l.recipe+lockPath+fmt.Sprint(what...)]++ }

// holds reports whether the contender at a place should hold.
func (l *line) holds(place int, shared bool) bool {
	if shared {
		return !slices.ContainsFunc(l.waiting[:place], func(c *contender) bool { return !c.shared })
	}
	return place < l.permits
}

// lineModel has contenders join a lock, try it, give up, release, downgrade and be evicted.
// Just those at the front hold it.
func lineModel(ctx context.Context, m *modelRun) {
	l := &line{modelRun: m, recipe: pick(m, "Mutex", "RWMutex", "RWMutex", "Semaphore", "Election", "MultiMutex"), permits: 1}
	if l.traced, l.losses = map[string]int{}, map[string]int{}; l.recipe == "Semaphore" {
		l.permits = pick(m, 2, 3)
	}
	handles := []lockHandle{l.handle(m.clients[0], "0"), l.handle(m.clients[1], "1")}
	for range 10 {
		c := &contender{client: m.Choose(2), shared: l.recipe == "RWMutex" && m.Choose(2) == 1, granted: make(chan *recipes.Lease, 1), cancel: func() {}}
		switch h, kind := handles[c.client], m.Choose(7); {
		case kind == 3 && h.try != nil:
			l.try(ctx, c, h)
		case kind <= 3 || len(l.waiting) == 0:
			l.join(ctx, c, h)
		case kind == 6 && h.rw != nil && !l.waiting[0].shared:
			l.downgrade(ctx, handles[l.waiting[0].client].rw)
		default:
			l.leave(ctx, pick(m, 0, m.Choose(len(l.waiting))), kind == 5)
		}
		if nodes := m.below(lockPath + "/_c_"); len(nodes) > 0 && m.Choose(4) == 3 { // An operator's write changes nothing.
			settle()
			node, _ := m.Node(pick(m, nodes...))
			m.apply(ctx, coord.SetOp(cmp.Or(node.Path, "/missing"), node.Data, coord.AnyVersion))
		}
		settle()
		l.check(ctx, handles[m.Choose(2)])
	}
	for len(l.waiting) > 0 {
		l.leave(ctx, len(l.waiting)-1, false)
	}
	settle()
	l.mu.Lock()
	defer l.mu.Unlock()
	require.Equal(m, l.losses, l.traced)
}

func (l *line) join(ctx context.Context, c *contender, h lockHandle) {
	ctx, c.cancel = context.WithCancel(ctx)
	l.waiting = append(l.waiting, c)
	go func() {
		lease, err := h.lock[c.shared](ctx)
		if except(err, ctx.Err()) != nil {
			l.Errorf("%v", err)
		}
		c.granted <- lease
	}()
}

func (l *line) try(ctx context.Context, c *contender, h lockHandle) {
	lease, err := h.try[c.shared](ctx)
	if !l.holds(len(l.waiting), c.shared) {
		require.ErrorIs(l, err, recipes.ErrLocked)
		l.expectTrace(" granted ", false)
		return
	}
	l.must(err)
	c.granted <- lease
	l.waiting = append(l.waiting, c)
}

func (l *line) downgrade(ctx context.Context, rw *recipes.RWMutex) {
	c := l.waiting[0]
	read, err := rw.Downgrade(ctx, c.lease)
	l.must(err)
	require.Error(l, c.lease.Context().Err())
	require.ErrorIs(l, errOf(rw.Downgrade(ctx, c.lease)), recipes.ErrLeaseLost)
	l.refused(errOf(rw.Downgrade(ctx, read)))
	l.expectTrace(" granted ", false)
	l.expectTrace(" granted ", false)
	l.expectTrace(" lost ")
	c.lease, c.shared = nil, true
	c.granted <- read
}

func (l *line) leave(ctx context.Context, place int, evicted bool) {
	c := l.waiting[place]
	l.waiting = slices.Delete(l.waiting, place, place+1)
	switch c.cancel(); {
	case c.lease == nil:
		require.Nil(l, <-c.granted)
		l.expectTrace(" granted ", false)
	case evicted:
		l.evict(ctx, pick(l.modelRun, guarded(c.lease)...))
		<-c.lease.Context().Done()
		require.ErrorIs(l, c.lease.Release(ctx), recipes.ErrLeaseLost)
		l.expectTrace(" lost deleted")
	default:
		l.must(c.lease.Context().Err(), c.lease.Release(ctx), c.lease.Release(ctx))
		require.Error(l, c.lease.Context().Err())
		l.expectTrace(" lost ")
	}
}

func (l *line) check(ctx context.Context, h lockHandle) {
	var ids []string
	for place, c := range l.waiting {
		if c.lease == nil && len(c.granted) > 0 {
			c.lease = <-c.granted
			l.expectTrace(" granted ", true)
			if require.Greater(l, c.lease.Token(), l.token); l.permits == 1 && !c.shared {
				l.token = c.lease.Token()
			}
		}
		require.Equal(l, l.holds(place, c.shared), c.lease != nil && c.lease.Context().Err() == nil, "whether contender %d holds", place)
		ids = append(ids, fmt.Sprint(c.client))
	}
	if h.contenders != nil {
		listed, err := h.contenders(ctx)
		var listedIDs []string
		for _, c := range listed {
			listedIDs = append(listedIDs, c.ID)
		}
		l.must(err, same("the contenders", listedIDs, ids))
	}
}

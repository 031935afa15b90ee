package recipetest

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// A stockedQueue has one of each kind of node, and knows how many items it should have.
type stockedQueue struct {
	*modelRun
	letter string
	want   [4]int // waiting, claimed, delayed and dead
}

func stockQueue(ctx context.Context, m *modelRun) *stockedQueue {
	q, letter := jobsAt(m.clients[0]), layout.DeadLetter(itemName(0), 3, 1)
	dead := jobsPath + "/" + layout.Dead + "/" + letter
	m.must(m.Preload(map[string][]byte{dead: []byte("dead"), layout.LastError(dead): []byte("failed")}))
	m.must(q.WithKey("k").Put(ctx, []byte("best"), 1), q.Put(ctx, []byte("worse"), 2), q.PutAt(ctx, nil, 0, time.Now().Add(time.Hour)))
	return &stockedQueue{m, letter, [4]int{2, 0, 1, 1}}
}

// use makes one call of each kind, and returns the names of those that were refused.
func (s *stockedQueue) use(ctx context.Context, q *recipes.Queue) (refused []string) {
	try := func(call string, err error, change [4]int) (allowed bool) {
		if err != nil {
			require.ErrorIs(s, err, coord.ErrNoAuth, call)
			refused = append(refused, call)
			return false
		}
		for i, n := range change {
			s.want[i] += n
		}
		return true
	}
	if stats, err := q.Stats(ctx); try("Stats", err, [4]int{}) {
		s.must(same("the stats", []any{countsOf(stats), stats.Oldest.IsZero()}, []any{s.want, false}))
	}
	if letters, err := q.DeadLetters(ctx); try("DeadLetters", err, [4]int{}) {
		require.Equal(s, []recipes.DeadLetter{{ID: s.letter, Data: []byte("dead"), Priority: 3, Deliveries: 1, LastError: "failed"}}, letters)
	}
	try("WithKey", q.WithKey("k").Put(ctx, nil, 1), [4]int{})
	try("Put", q.PutAt(ctx, nil, 2, time.Now().Add(-time.Second)), [4]int{1})
	try("PutAt", q.PutAt(ctx, nil, 2, time.Now().Add(time.Hour)), [4]int{2: 1})
	try("Requeue", q.Requeue(ctx, s.letter), [4]int{1, 0, 0, -1})
	if claim, err := q.WithMaxDeliveries(1).TryTake(ctx); try("TryTake", err, [4]int{}) {
		s.must(same("the item", string(claim.Data()), "best"))
		try("Ack", claim.Ack(ctx), [4]int{-1})
	}
	return refused
}

// withhold gives everybody every permission on a node but those.
func (m *modelRun) withhold(ctx context.Context, path string, perms coord.Perm) {
	m.apply(ctx, coord.SetACLOp(path, []coord.ACL{coord.WorldACL(coord.PermAll &^ perms)}, coord.AnyVersion))
}

// permExists stands for the permission to ask whether a node exists, which only ZooKeeper 3.9 checks.
const permExists coord.Perm = 0

// deniedModel takes a permission away on each node of a queue in turn. Every call then gives the right
// result, or says that it is not allowed and has no effect. Some need less than others.
func deniedModel(ctx context.Context, m *modelRun) {
	m.Heal()
	for _, each := range []struct {
		below   string // the prefix of the nodes, with nth to tell them apart
		nth     int
		lacks   coord.Perm
		refused string
	}{
		{"", 0, coord.PermRead, "Stats TryTake"},
		{"", 0, permExists, "TryTake"},
		{"", 0, coord.PermCreate, "WithKey Put PutAt Requeue TryTake"},
		{"/revision", 0, coord.PermRead, "TryTake"},
		{"/revision", 0, permExists, "WithKey Put Requeue"},
		{"/revision", 0, coord.PermWrite, "Requeue"},
		{"/priority-001", 0, coord.PermRead, "Stats TryTake"},
		{"/priority-001", 0, permExists, "WithKey"},
		{"/priority-001", 0, coord.PermDelete, "Ack"},
		{"/priority-001", 1, coord.PermRead, "TryTake"},
		{"/priority-001", 1, permExists, "Stats WithKey"},
		{"/priority-001", 1, coord.PermWrite, ""},
		{"/priority-002", 0, coord.PermRead, "Stats"},
		{"/priority-002", 0, coord.PermCreate, "Put"},
		{"/delayed", 0, coord.PermRead, "Stats TryTake"},
		{"/delayed", 0, permExists, "TryTake"},
		{"/delayed", 0, coord.PermCreate, "PutAt"},
		{"/dead", 0, coord.PermRead, "Stats DeadLetters"},
		{"/dead", 0, coord.PermDelete, "Requeue"},
		{"/dead", 1, coord.PermRead, "DeadLetters Requeue"},
		{"/keys", 0, permExists, "WithKey"},
		{"/keys", 1, coord.PermRead, "WithKey"},
		{"/keys", 1, coord.PermDelete, ""},
		{"/keys", 2, coord.PermRead, "WithKey"},
		{"/keys", 2, coord.PermWrite, ""},
	} {
		s := stockQueue(ctx, m)
		path := m.below(jobsPath + each.below)[each.nth]
		m.withhold(ctx, path, each.lacks)
		hidden := func(op coord.Op) bool {
			return each.lacks == permExists && op.Kind == coord.OpExists && op.Path == path
		}
		refused := s.use(ctx, recipes.NewQueue(refusingIf(m.clients[1], hidden, coord.ErrNoAuth), jobsPath))
		require.Equal(m, each.refused, strings.Join(refused, " "), "what is refused without permission %v on %s", each.lacks, path)
		m.withhold(ctx, path, 0)
		m.must(same("the queue", countsOf(got(jobsAt(m.clients[0]).Stats(ctx))(m)), s.want), recipes.DeleteAll(ctx, m.clients[0], jobsPath))
	}
	deniedWhileClaimed(ctx, m)
	deniedWrites(ctx, m)
	m.withhold(ctx, settingPath, 0)
	m.must(recipes.DeleteAll(ctx, m.clients[0], settingPath)) // It has the ticket that could not be deleted.
}

// deniedWhileClaimed has a consumer lose a permission while it has an item. It can acknowledge without a receipt,
// and says so if it cannot release. A job that cannot be moved backs off in place, and one that is interrupted goes back.
func deniedWhileClaimed(ctx context.Context, m *modelRun) {
	q := recipes.NewQueue(m.clients[1], jobsPath)
	m.must(q.Put(ctx, nil, 0))
	claim := got(q.Take(ctx))(m)
	m.withhold(ctx, jobsPath, coord.PermCreate)
	m.must(claim.Ack(ctx))
	m.withhold(ctx, jobsPath, 0)

	m.must(q.Put(ctx, nil, 0))
	claim = got(q.Take(ctx))(m)
	m.withhold(ctx, jobsPath, coord.PermDelete)
	require.ErrorIs(m, claim.Release(ctx), coord.ErrNoAuth)
	m.withhold(ctx, jobsPath, 0)
	m.freeItem(ctx)
	for _, result := range []error{errDone, recipes.NoRetry(errDone)} {
		began := m.runFor(ctx, 3*time.Second, q.WithBackoff(2*time.Second, 2*time.Second), func(*recipes.Claim) error {
			m.withhold(ctx, jobsPath, coord.PermCreate)
			time.AfterFunc(time.Second/2, func() { m.withhold(ctx, jobsPath, 0) })
			return result
		})
		time.Sleep(2 * time.Second)
		m.must(same("the deliveries and the queue", []any{len(began), countsOf(got(q.Stats(ctx))(m))}, []any{2, [4]int{1}}))
	}

	m.withhold(ctx, m.itemPaths()[0], coord.PermCreate)
	running, stop := context.WithCancel(ctx)
	defer stop()
	require.ErrorIs(m, q.Run(running, func(context.Context, *recipes.Claim) error { stop(); return errDone }), context.Canceled)
	m.must(got(q.TryTake(ctx))(m).Ack(ctx))
}

// deniedWrites has a take, a value and a schedule meet a refusal that no retry can cure. They return it. A guard that may not be read is not a lost one.
func deniedWrites(ctx context.Context, m *modelRun) {
	c, dead := m.clients[1], jobsPath+"/"+layout.Dead
	q := jobsAt(c).WithMaxDeliveries(1)
	m.must(m.Preload(map[string][]byte{dead: nil, settingPath: nil}), q.Put(ctx, nil, 0), got(q.Take(ctx))(m).Release(ctx))
	m.withhold(ctx, dead, coord.PermCreate)
	require.ErrorIs(m, errOf(q.TryTake(ctx)), coord.ErrNoAuth)

	for _, lacks := range []coord.Perm{coord.PermDelete, coord.PermWrite, coord.PermRead} {
		m.withhold(ctx, settingPath, lacks)
		require.ErrorIs(m, numberAt(c, settingPath).Set(ctx, 1), coord.ErrNoAuth)
	}
	err := q.WithGuard(coord.CheckOp(settingPath, coord.AnyVersion)).Put(ctx, nil, 0)
	require.ErrorIs(m, err, coord.ErrNoAuth)
	require.NotErrorIs(m, err, recipes.ErrLeaseLost)

	s := recipes.NewSchedule(c, schedulePath, recipes.Every(time.Second))
	for _, lacks := range []coord.Perm{coord.PermWrite, coord.PermRead} {
		m.storeCursor(time.Now().Add(time.Second))
		time.AfterFunc(time.Millisecond, func() { m.withhold(ctx, recordPath, lacks) })
		require.ErrorIs(m, s.Run(ctx, "a", nil), coord.ErrNoAuth)
		require.ErrorIs(m, s.Feed(ctx, q, 0, time.Time.MarshalText), coord.ErrNoAuth)
		require.Equal(m, lacks == coord.PermRead, errOf(s.Status(ctx)) != nil)
		m.withhold(ctx, recordPath, 0)
	}
}

// refusalsModel has one kind of request refused for good. The call returns that refusal: it does not spin, or go on without.
func refusalsModel(ctx context.Context, m *modelRun) {
	m.Heal()
	request := func(kind coord.OpKind, suffix string) func(coord.Op) bool {
		return func(op coord.Op) bool { return op.Kind == kind && strings.HasSuffix(op.Path, suffix) }
	}
	notesTheLimit := request(coord.OpSet, layout.Pointer(layout.PriorityDir(0), ""))
	take := func(c coord.Coordinator) error { return errOf(jobsAt(c).WithMaxDeliveries(1).TryTake(ctx)) }
	putAt := func(delay time.Duration) func(coord.Coordinator) error {
		return func(c coord.Coordinator) error { return jobsAt(c).PutAt(ctx, nil, 0, time.Now().Add(delay)) }
	}
	for i, each := range []struct {
		refused func(coord.Op) bool
		err     error
		call    func(coord.Coordinator) error
	}{
		{func(op coord.Op) bool { return op.Kind == coord.OpGet && slices.Contains(m.itemPaths(), op.Path) }, errRefused, take}, // CURATOR-335
		{notesTheLimit, errRefused, take},
		{notesTheLimit, coord.ErrQuotaExceeded, take},
		{countsADelivery, coord.ErrQuotaExceeded, take},
		{request(coord.OpDelete, string(layout.Item)+"0000000000"), errRefused, func(c coord.Coordinator) error {
			earlier := layout.ClaimTicket(path.Base(m.itemPaths()[0])).Name(strings.Repeat("0", 36))
			m.must(m.Preload(map[string][]byte{jobsPath + "/" + earlier: nil}))
			return take(c)
		}},
		{request(coord.OpExists, delayedPath), errRefused, putAt(-time.Hour)},
		{request(coord.OpExists, jobsPath), errRefused, putAt(time.Hour)},
		{request(coord.OpCreate, delayedPath), errRefused, putAt(time.Hour)},
		{request(coord.OpCreate, settingPath), errRefused, func(c coord.Coordinator) error { return numberAt(c, settingPath).Set(ctx, 1) }},
		{func(op coord.Op) bool { return op.Watch }, errRefused, func(c coord.Coordinator) error {
			return recipes.NewSchedule(c, schedulePath, recipes.Every(time.Second)).Run(ctx, "a", nil)
		}},
	} {
		q := jobsAt(m.clients[0])
		m.must(q.WithKey("k").Put(ctx, nil, 0))
		require.ErrorIs(m, each.call(refusingIf(m.clients[1], each.refused, each.err)), each.err, "case %d", i)
		claim := got(q.TryTake(ctx))(m)
		m.must(same("the deliveries", claim.Deliveries(), 1), claim.Ack(ctx), same("the length", got(q.Len(ctx))(m), 0), recipes.DeleteAll(ctx, m.clients[0], "/app"))
	}

	m.preloadItems(140) // So many that a consumer asks which have gone, rather than list them again.
	q := jobsAt(refusingIf(m.clients[1], func(op coord.Op) bool { return op.Kind == coord.OpExists }, errRefused))
	m.takesNext(ctx, q.Take, "0")
	m.takesNext(ctx, jobsAt(m.clients[0]).Take, "1")
	require.ErrorIs(m, errOf(q.Take(ctx)), errRefused)
}

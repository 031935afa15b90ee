package recipetest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// queueModels are those of queues, schedules and writes that apply once.
var queueModels = []namedModel{
	{"Queue", queueModel, 80, 10}, {"Ledger", ledgerModel, 60, 6}, {"LongQueue", longQueueModel, 6, 1}, {"Takes", takesModel, 1, 1}, {"Claims", claimsModel, 2, 1},
	{"Retries", retriesModel, 60, 7}, {"JobEnds", jobEndsModel, 1, 0},
	{"Consumers", consumersModel, 30, 3}, {"Bystander", bystanderModel, 6, 0}, {"Stream", streamModel, 1, 1},
	{"DelayedBacklog", delayedBacklogModel, 2, 0}, {"SameMoment", sameMomentModel, 8, 1}, {"ContestedMove", contestedMoveModel, 3, 0}, {"StuckItem", stuckItemModel, 3, 0},
	{"Timetable", timetableModel, 40, 5}, {"Schedules", schedulesModel, 2, 0}, {"Calendar", calendarModel, 60, 2}, {"Offsets", offsetsModel, 1, 0},
	{"Data", dataModel, 60, 7}, {"Values", valuesModel, 1, 0},
	{"Races", racesModel, 60, 12}, {"BeatenConsumer", beatenConsumerModel, 2, 0}, {"BeatenWriters", beatenWritersModel, 1, 0}, {"Crowd", crowdModel, 5, 1},
	{"Hidden", hiddenModel, 60, 0}, {"Denied", deniedModel, 1, 0}, {"Refusals", refusalsModel, 1, 1},
	{"Limits", limitsModel, 50, 0}, {"FullQueue", eachOf(ackWhenFull, runInAnOutage), 1, 0}, {"Lagging", laggingModel, 1, 0},
}

type queuedItem struct {
	data, key            string
	priority, deliveries int
	since                time.Time
	claim                *recipes.Claim
}

// A queueState is what a queue should hold.
type queueState struct {
	*modelRun
	ready, delayed, dead []*queuedItem // in the order in which they came there
	latest               map[string]*queuedItem
	neverDue             int
	due                  time.Time // of the next item that is delayed
}

// queueModel puts, takes, ends and revives items of several priorities, some of them delayed or with a key.
func queueModel(ctx context.Context, m *modelRun) {
	state := &queueState{modelRun: m, latest: map[string]*queuedItem{}, neverDue: pick(m, 0, 0, 16), due: time.Now().Add(2 * time.Minute)}
	m.preloadNeverDue(jobsPath, state.neverDue)
	queues := []*recipes.Queue{jobsAt(m.clients[0]), jobsAt(m.clients[1])}
	delays := m.Choose(4) // of three puts
	for i := range 18 {
		switch q, kind := pick(m, queues[0], queues[0], queues[1]), m.Choose(15); {
		case kind < 4:
			state.put(ctx, q, &queuedItem{data: fmt.Sprint("item", i), key: pick(m, "", "", "k"), priority: pick(m, 5, 5, 0, 999)}, m.Choose(3) < delays)
		case kind < 8:
			state.take(ctx, q, m.Choose(3) > 0)
		case kind < 12:
			state.end(ctx, m.Choose(4))
		case kind == 12:
			state.revive(ctx, q, m.Choose(2) == 1)
		default:
			state.measure(ctx, q)
		}
		if len(state.ready) == 0 && m.Choose(2) == 1 { // Consumers with nothing to do go on looking.
			state.take(ctx, queues[1], false)
		}
	}
	state.measure(ctx, queues[1])
	state.drain(ctx, queues[0])
	for i := range 3 { // A queue that has run empty must do as well as a new one, whoever has looked at it before.
		state.measure(ctx, queues[0])
		state.put(ctx, pick(m, queues...), &queuedItem{data: fmt.Sprint("late", i)}, m.Choose(3) < delays)
		state.take(ctx, pick(m, queues...), false)
		state.drain(ctx, pick(m, queues...))
	}
	state.revive(ctx, queues[0], false)
	state.measure(ctx, queues[0])
	m.refused(queues[0].Put(ctx, nil, -1), queues[0].Put(ctx, nil, 1000), queues[0].Requeue(ctx, "x"), queues[0].Discard(ctx, "x"))
}

// drain acknowledges every item.
func (s *queueState) drain(ctx context.Context, q *recipes.Queue) {
	for len(s.ready)+len(s.delayed) > 0 {
		if !slices.ContainsFunc(s.ready, func(i *queuedItem) bool { return i.claim != nil }) {
			s.take(ctx, q, true)
		}
		s.end(ctx, 0)
	}
}

func (s *queueState) put(ctx context.Context, q *recipes.Queue, item *queuedItem, delayed bool) {
	if item.key != "" {
		q = q.WithKey(item.key)
	}
	list, due := &s.ready, time.Time{}
	if item.since = time.Now(); delayed {
		list, due, item.since = &s.delayed, s.due, s.due
	}
	s.must(q.PutAt(ctx, []byte(item.data), item.priority, due))
	last := s.latest[item.key]
	if item.key != "" && slices.Contains(slices.Concat(s.ready, s.delayed), last) && last.claim == nil && last.deliveries < maxDeliveries {
		return
	}
	*list, s.latest[item.key] = append(*list, item), item
}

// next returns the item that a take should get. It sets aside those before it that have had their last delivery.
func (s *queueState) next() *queuedItem {
	slices.SortStableFunc(s.ready, func(a, b *queuedItem) int { return a.priority - b.priority })
	for _, item := range slices.Clone(s.ready) {
		if item.claim == nil && item.deliveries < maxDeliveries {
			return item
		} else if item.claim == nil {
			s.ready, s.dead = remove(s.ready, item), append(s.dead, item)
		}
	}
	return nil
}

func remove[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

func (s *queueState) take(ctx context.Context, q *recipes.Queue, mayWait bool) {
	take, item, ready := q.TryTake, s.next(), time.Now()
	if item == nil && mayWait && len(s.delayed) > 0 {
		ready, s.ready, s.delayed, s.due = s.due, append(s.ready, s.delayed...), nil, s.due.Add(2*time.Minute)
		item = s.next()
	}
	if item != nil && mayWait {
		take = q.Take
	}
	claim, err := take(ctx)
	if item == nil {
		require.ErrorIs(s, err, recipes.ErrEmpty)
		return
	}
	s.must(err)
	item.claim, item.deliveries = claim, item.deliveries+1
	s.must(same("the item", string(claim.Data()), item.data), same("its deliveries", claim.Deliveries(), item.deliveries))
	require.WithinRange(s, time.Now(), ready, ready.Add(time.Second))
}

// end ends some claim in one of four ways.
func (s *queueState) end(ctx context.Context, way int) {
	claimed := slices.DeleteFunc(slices.Clone(s.ready), func(i *queuedItem) bool { return i.claim == nil })
	if len(claimed) == 0 {
		return
	}
	item := pick(s.modelRun, claimed...)
	claim := item.claim
	switch s.must(claim.Context().Err()); way {
	case 0:
		s.must(claim.AckWith(ctx, coord.CreateOp("/"+item.data, nil)), claim.Release(ctx))
		require.True(s, s.exists("/"+item.data))
		s.ready = remove(s.ready, item)
	case 1:
		s.must(claim.Release(ctx))
		require.ErrorIs(s, claim.Ack(ctx), recipes.ErrLeaseLost)
	case 2:
		require.ErrorIs(s, claim.AckWith(ctx, coord.CheckOp("/missing", coord.AnyVersion)), coord.ErrNoNode)
	default:
		for _, n := range s.Nodes() {
			if n.Stat.Czxid == claim.Token() && n.Stat.EphemeralOwner != 0 && n.Path != claim.Guard().Path {
				s.evict(ctx, n.Path)
			}
		}
		<-claim.Context().Done()
		require.ErrorIs(s, claim.Release(ctx), recipes.ErrLeaseLost)
	}
	item.claim = nil
	require.Error(s, claim.Context().Err())
}

func (s *queueState) revive(ctx context.Context, q *recipes.Queue, discard bool) {
	letters, err := q.DeadLetters(ctx)
	s.must(err, same("the number of dead letters", len(letters), len(s.dead)))
	for i, item := range s.dead {
		require.Equal(s, recipes.DeadLetter{ID: letters[i].ID, Data: []byte(item.data), Priority: item.priority, Deliveries: maxDeliveries}, letters[i])
	}
	if len(letters) == 0 {
		return
	}
	id, item := letters[0].ID, s.dead[0]
	if s.dead = s.dead[1:]; !discard {
		s.ready = append(s.ready, &queuedItem{data: item.data, priority: item.priority, since: time.Now()})
		s.must(q.Requeue(ctx, id))
		require.ErrorIs(s, q.Requeue(ctx, id), coord.ErrNoNode)
	}
	s.must(q.Discard(ctx, id))
}

func (s *queueState) measure(ctx context.Context, q *recipes.Queue) {
	want := recipes.QueueStats{Delayed: len(s.delayed) + s.neverDue, Dead: len(s.dead)}
	for _, item := range s.ready {
		if want.Oldest.IsZero() || item.since.Before(want.Oldest) {
			want.Oldest = item.since
		}
		if item.claim != nil {
			want.Claimed++
		}
	}
	want.Waiting = len(s.ready) - want.Claimed
	got, err := q.Stats(ctx)
	n, lenErr := q.Len(ctx)
	require.WithinDuration(s, want.Oldest, got.Oldest, 2*time.Second)
	got.Oldest = want.Oldest
	s.must(err, lenErr, same("the stats", got, want), same("the length", n, len(s.ready)+want.Delayed))
	time.Sleep(3 * time.Second) // Spare tickets, watches and empty directories go meanwhile.
}

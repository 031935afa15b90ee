package recipes_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

// Curator issue 1290, CURATOR-623
func TestBarrierHoldsThroughWakeUpsThatDoNotOpenIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := recipes.NewBarrier(w.admin, "/app/gate")
		require.NoError(t, b.Wait(w.ctx))
		require.NoError(t, b.Remove(w.ctx))
		require.NoError(t, b.Set(w.ctx))
		require.NoError(t, b.Set(w.ctx))
		require.Equal(t, []string{"gate"}, w.children("/app"))
		require.Zero(t, w.statAt("/app/gate").EphemeralOwner)

		waiter := begin(w, recipes.NewBarrier(w.client("a"), "/app/gate").Wait)
		waiter.requireBlocked()
		w.write("/app/gate", "note")
		w.inject(fault.DropConnection("a"))
		waiter.requireBlocked()
		w.inject(fault.Expire("a"))
		waiter.requireBlocked()
		require.NoError(t, b.Remove(w.ctx))
		waiter.must()
	})
}

func TestBarrierHoldsAWaiterOnALaggingServer(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		c := w.onLaggingServer("a")
		require.NoError(t, recipes.NewBarrier(w.admin, "/gate").Set(w.ctx))
		waiter := begin(w, recipes.NewBarrier(c, "/gate").Wait)
		time.Sleep(2 * time.Second)
		waiter.requireBlocked()
	})
}

// CURATOR-391
func TestBarrierLetsThroughAWaiterWhoWasAwayWhileItWasOpen(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		b := recipes.NewBarrier(w.admin, "/gate")
		require.NoError(t, b.Set(w.ctx))
		waiter := begin(w, recipes.NewBarrier(w.client("a"), "/gate").Wait)
		waiter.requireBlocked()
		w.inject(fault.Refuse("a").For(time.Second))
		require.NoError(t, b.Remove(w.ctx))
		require.NoError(t, b.Set(w.ctx))
		waiter.must()
	})
}

// KAFKA-1382
func TestBarrierIsNotRemovedTwiceAfterALostReply(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		b := recipes.NewBarrier(w.admin, "/gate")
		require.NoError(t, b.Set(w.ctx))
		c := w.afterLostReply(coord.OpDelete, "/gate", func() { require.NoError(t, b.Set(w.ctx)) })
		require.NoError(t, recipes.NewBarrier(c, "/gate").Remove(w.ctx))
		require.Equal(t, []string{"gate"}, w.children("/"))
	})
}

func (w *world) enter(c coord.Coordinator, size int) *future[*recipes.Participant] {
	return start(w, recipes.NewDoubleBarrier(c, "/round", size).Enter)
}

func (w *world) leaveTogether(entrants ...*future[*recipes.Participant]) {
	w.t.Helper()
	var calls []*future[struct{}]
	for _, e := range entrants {
		calls = append(calls, begin(w, e.must().Leave))
	}
	for _, call := range calls {
		call.must()
	}
}

// etcd PR 11364, CURATOR-43
func TestDoubleBarrierCountsCallsAndNothingElse(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.write("/round/foreign", "")
		first := w.enter(w.admin, 2)
		first.requireBlocked()
		second := w.enter(w.admin, 2).must()
		roster := strings.Split(string(w.dataAt("/round")), "\n")
		require.Regexp(t, `^\[[0-9a-f-]{36} [0-9a-f-]{36}\]$`, fmt.Sprint(roster))
		require.ElementsMatch(t, append(roster, "foreign", "ready"), w.children("/round"))
		leaving := begin(w, first.must().Leave)
		leaving.requireBlocked()
		require.NoError(t, second.Leave(w.ctx))
		leaving.must()
		require.Equal(t, []string{"foreign"}, w.children("/round"))
	})
}

// kazoo 649: only the round's own participants hold it up.
func TestDoubleBarrierKeepsLatecomersForTheNextRound(t *testing.T) {
	onSim(t, func(_ *testing.T, w *world) {
		a, b := w.enter(w.admin, 2), w.enter(w.admin, 2)
		a.must()
		c, d := w.enter(w.admin, 2), w.enter(w.admin, 2)
		c.requireBlocked()
		w.leaveTogether(a, b)
		w.leaveTogether(c, d)
	})
}

func TestDoubleBarrierDoesNotLetANewRoundThroughOnACrashedOne(t *testing.T) {
	onSim(t, func(_ *testing.T, w *world) {
		c := w.client("a")
		w.enter(c, 2)
		w.enter(c, 2).must()
		w.inject(fault.CrashClient("a"))
		next := w.enter(w.admin, 2)
		time.Sleep(2 * sessionTimeout)
		next.requireBlocked()
		w.leaveTogether(next, w.enter(w.admin, 2))
	})
}

// Curator issue 1290, CURATOR-45, CURATOR-623, CURATOR-696, CURATOR-724, etcd 11456
func TestDoubleBarrierCountsAWaiterOnceWhateverBefallsIt(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		waiter := w.enter(w.afterLostReply(coord.OpCreate, "/round/*", func() {}), 2)
		for _, mishap := range []func(){
			func() { w.inject(fault.DropConnection("a")) },
			func() { w.inject(fault.Expire("a")) },
			func() { require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/round")) },
			w.outage,
		} {
			w.awaitChildren("/round", 1)
			mishap()
			time.Sleep(2 * time.Second)
			waiter.requireBlocked()
			require.Len(t, w.children("/round"), 1)
		}
		w.leaveTogether(waiter, w.enter(w.admin, 2))
	})
}

// CURATOR-206, ZOOKEEPER-4508
func TestDoubleBarrierTellsAParticipantBeforeTheOthersLeaveWithoutIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		cutOff, other := w.enter(w.client("a"), 2), w.enter(w.admin, 2)
		p := cutOff.must()
		w.inject(fault.Partition("a"))
		w.leaveTogether(other)
		require.Error(t, p.Context().Err())
		w.inject(fault.HealClient("a"))
		require.ErrorIs(t, p.Leave(w.ctx), recipes.ErrLeaseLost)
	})
}

func TestDoubleBarrierDoesNotStrandAWaiterWhoseRoundWentByWhileItWasAway(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		away := w.enter(w.cutOffAsItAnswers(func() {}), 2)
		away.requireBlocked()
		w.leaveTogether(w.enter(w.admin, 2))
		w.inject(fault.HealClient("a"))
		require.Error(t, away.must().Context().Err())
		require.ErrorIs(t, away.must().Leave(w.ctx), recipes.ErrLeaseLost)
	})
}

// cutOffAsItAnswers returns the client a, which is cut off as soon as it has let
// itself be counted.
func (w *world) cutOffAsItAnswers(then func()) coord.Coordinator {
	var once sync.Once
	return coord.Intercept(w.client("a"), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		results := next(ctx, ops...)
		if ops[0].Kind == coord.OpMulti {
			once.Do(func() {
				w.inject(fault.Partition("a"))
				then()
			})
		}
		return results
	})
}

func TestDoubleBarrierDoesNotCountWaitersThatGaveUpWhileCutOff(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		ctx, giveUp := context.WithCancel(w.ctx)
		b := recipes.NewDoubleBarrier(w.client("a", coord.WithSessionTimeout(time.Minute)), "/round", 3)
		quitters := []*future[*recipes.Participant]{startIn(ctx, w, b.Enter), startIn(ctx, w, b.Enter)}
		w.awaitChildren("/round", 2)
		w.inject(fault.Partition("a"))
		giveUp()
		for _, q := range quitters {
			_, err := q.wait()
			require.ErrorIs(t, err, context.Canceled)
			require.NotErrorIs(t, err, coord.ErrUnknownOutcome)
		}
		third := w.enter(w.admin, 3)
		w.awaitChildren("/round", 3)
		third.requireBlocked()
		w.inject(fault.HealClient("a"))
		w.awaitChildren("/round", 1)
		third.requireBlocked()
		w.leaveTogether(third, w.enter(w.admin, 3), w.enter(w.admin, 3))
	})
}

func TestDoubleBarrierSaysWhenAFailedWaiterMayHaveCounted(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		ctx, giveUp := context.WithCancel(w.ctx)
		quitter := startIn(ctx, w, recipes.NewDoubleBarrier(w.cutOffAsItAnswers(giveUp), "/round", 2).Enter)
		w.leaveTogether(w.enter(w.admin, 2))
		require.ErrorIs(t, onlyErr(quitter.wait()), coord.ErrUnknownOutcome)
	})
}

func TestDoubleBarrierCountsAWaiterExactlyIfItsEnterSucceeds(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		outcomes := map[bool]int{}
		for at := everyStep / 2; at < 40*everyStep; at += everyStep {
			b := recipes.NewDoubleBarrier(w.admin, fmt.Sprint("/round", at.Microseconds()), 2)
			other := start(w, b.Enter)
			ctx, cancel := context.WithTimeout(w.ctx, at)
			_, err := b.Enter(ctx)
			cancel()
			time.Sleep(100 * everyStep)
			require.Equal(t, err == nil, other.returned(), "%v: %v", at, err)
			outcomes[err == nil]++
		}
		require.Len(t, outcomes, 2)
	})
}

// Curator's leave takes the last node that is left for the lowest.
func TestCuratorLeavesADoubleBarrierOnlyWhenAllHave(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		p := javaPeer(t, w, "Data.java")
		for round, covered := 0, 0; round < 4 || covered == 0; round++ {
			entrants := []*future[*recipes.Participant]{w.enter(w.admin, 3)}
			low := w.awaitChildren("/round", 1)[0]
			entrants = append(entrants, w.enter(w.admin, 3))
			if names := w.awaitChildren("/round", 2); names[0] != low {
				low = names[0]
				slices.Reverse(entrants)
			}
			require.Equal(t, "entered", p.ask("enter /round 3"))
			working := entrants[1].must()
			if w.children("/round")[0] == low {
				covered++
			}
			p.send("leave /round")
			time.Sleep(100 * time.Millisecond) // It is likely to be waiting by then.
			leaving := begin(w, entrants[0].must().Leave)
			leaving.requireBlocked()
			require.Empty(t, p.answers)
			require.NoError(t, working.Leave(w.ctx))
			leaving.must()
			require.Equal(t, "left", p.answer())
		}
	})
}

func TestDoubleBarrierRefusesBadInput(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		_, err := w.enter(w.admin, 0).wait()
		require.ErrorIs(t, err, coord.ErrInvalid)
		w.write("/round", "somebody's settings")
		_, err = w.enter(w.admin, 1).wait()
		require.ErrorIs(t, err, recipes.ErrMalformed)
		require.ErrorContains(t, err, `"/round"`)
		require.Equal(t, "somebody's settings", string(w.dataAt("/round")))
		require.Empty(t, w.children("/round"))
	})
}

// kazoo 548
func TestSharesBarriersWithCurator(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		p := javaPeer(t, w, "Data.java")
		b := recipes.NewBarrier(w.admin, "/gate")
		require.NoError(t, b.Set(w.ctx))
		require.Equal(t, "false", p.ask("wait /gate 200"))
		p.send("wait /gate 60000")
		require.NoError(t, b.Remove(w.ctx))
		require.Equal(t, "true", p.answer())
		require.Equal(t, "set", p.ask("set /gate"))
		waiter := begin(w, b.Wait)
		waiter.requireBlocked()
		require.Equal(t, "removed", p.ask("remove /gate"))
		waiter.must()

		ours := w.enter(w.admin, 2)
		w.awaitChildren("/round", 1)
		require.Equal(t, "entered", p.ask("enter /round 2"))
		leaving := begin(w, ours.must().Leave)
		leaving.requireBlocked()
		require.Equal(t, "left", p.ask("leave /round"))
		leaving.must()

		p.send("enter /round 2")
		w.awaitChildren("/round", 1)
		require.Empty(t, p.answers)
		ours = w.enter(w.admin, 2)
		require.Equal(t, "entered", p.answer())
		p.send("leave /round")
		w.leaveTogether(ours)
		require.Equal(t, "left", p.answer())
	})
}

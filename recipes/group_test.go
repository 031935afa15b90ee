package recipes_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func (w *world) join(c coord.Coordinator, id, data string) *future[*recipes.Membership] {
	return start(w, func(ctx context.Context) (*recipes.Membership, error) {
		return recipes.NewGroup(c, "/pool").Join(ctx, id, []byte(data))
	})
}

// spell turns members into id=data.
func spell(members []recipes.Member) []string {
	var words []string
	for _, m := range members {
		words = append(words, fmt.Sprintf("%s=%s", m.ID, m.Data))
	}
	return words
}

func (w *world) awaitMembers(want ...string) {
	w.t.Helper()
	w.eventually(fmt.Sprint("the members are ", want), func() bool {
		return slices.Equal(want, spell(start(w, recipes.NewGroup(w.admin, "/pool").Members).must()))
	})
}

// requireTakesOver checks that next waits for holder's id, and gets it once holder leaves.
// before and after are the only member at those times.
func (w *world) requireTakesOver(holder *recipes.Membership, next *future[*recipes.Membership], before, after string) {
	w.t.Helper()
	next.requireBlocked()
	w.awaitMembers(before)
	require.NoError(w.t, holder.Leave(w.ctx))
	m := next.must()
	w.awaitMembers(after)
	require.NoError(w.t, m.Leave(w.ctx))
}

func TestGroupMemberIsAnEphemeralNodeNamedByItsID(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		next := pull(w, recipes.NewGroup(w.admin, "/pool").Observe)
		require.Empty(t, next())
		m := w.join(w.admin, "host 1:80", "idle").must()
		require.Equal(t, []string{"host 1:80"}, w.children("/pool"))
		require.Equal(t, w.sessionOf(w.admin).ID(), w.statAt("/pool/host 1:80").EphemeralOwner)
		require.Equal(t, []string{"host 1:80=idle"}, spell(next()))

		require.NoError(t, m.Update(w.ctx, nil))
		require.Equal(t, []byte{}, w.dataAt("/pool/host 1:80"), "kazoo 569")
		require.Equal(t, []string{"host 1:80="}, spell(next()))

		require.NoError(t, m.Leave(w.ctx))
		require.NoError(t, m.Leave(w.ctx))
		require.Error(t, m.Context().Err())
		require.ErrorContains(t, m.Update(w.ctx, nil), "has left")
		require.Empty(t, next())
	})
}

// CURATOR-43
func TestGroupPicksOnlyMembers(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		g := recipes.NewGroup(w.admin, "/pool")
		w.write("/pool/b-settings/size", "3")
		for _, pick := range []func(context.Context) (recipes.Member, error){g.Next, g.Random, recipes.NewGroup(w.admin, "/none").Next} {
			_, err := pick(w.ctx)
			require.ErrorIs(t, err, recipes.ErrNoMembers)
		}
		for _, id := range []string{"c", "a", "d"} {
			w.join(w.admin, id, "").must()
		}
		w.awaitMembers("a=", "c=", "d=")
		require.Equal(t, []string{"a=", "c=", "d="}, spell(pull(w, g.Observe)()))

		turns, chances := "", map[string]int{}
		for range 6 {
			turns += start(w, g.Next).must().ID
		}
		require.Equal(t, "cdacda", turns)
		for range 600 {
			chances[start(w, g.Random).must().ID]++
		}
		require.InDeltaMapValues(t, map[string]int{"a": 200, "c": 200, "d": 200}, chances, 60)

		_, err := w.join(w.admin, "b-settings", "").wait()
		require.ErrorIs(t, err, coord.ErrNodeExists)
		require.Equal(t, "3", string(w.dataAt("/pool/b-settings/size")))
	})
}

func TestGroupRefusesBadIDsAndKeepsDataThatFits(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		for _, id := range []string{"", "a/b", "..", "a\n"} {
			_, err := w.join(w.admin, id, "").wait()
			require.ErrorIs(t, err, coord.ErrInvalid, "%q", id)
		}
		m := w.join(w.client("a"), "a", "small").must()
		require.ErrorIs(t, m.Update(w.ctx, make([]byte, 1<<20)), coord.ErrTooLarge)
		w.inject(fault.Expire("a"))
		w.awaitMembers("a=small")
	})
}

// CURATOR-623, CURATOR-724
func TestGroupMemberRegistersAgainWithItsLatestData(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		m := w.join(w.client("a"), "a", "old").must()
		require.NoError(t, m.Update(w.ctx, []byte("new")))
		for _, mishap := range []func(){
			func() { w.inject(fault.Expire("a")) },
			func() { require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/pool")) },
		} {
			before := w.statAt("/pool/a").Czxid
			mishap()
			w.eventually("it has a new node", func() bool { return w.statAt("/pool/a").Czxid > before })
			w.awaitMembers("a=new")
		}
		require.NoError(t, m.Context().Err())
	})
}

// CURATOR-45, CURATOR-653
func TestGroupMemberKeepsItsNodeAcrossLostRepliesAndReconnects(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.write("/pool", "")
		var made int64
		c := w.afterLostReply(coord.OpCreate, "/pool/a", func() { made = w.statAt("/pool/a").Czxid })
		m := w.join(c, "a", "one").must()
		w.inject(fault.LoseReply("a").At(coord.OpSet, "/pool/a", 1))
		require.NoError(t, m.Update(w.ctx, []byte("two")))
		require.Equal(t, made, w.statAt("/pool/a").Czxid)
		require.EqualValues(t, 1, w.statAt("/pool/a").Version)
	})
}

// KAFKA-7165, etcd PR 11364
func TestGroupJoinNeverEvictsAMemberEvenOfTheSameSession(t *testing.T) {
	onBoth(t, func(_ *testing.T, w *world) {
		c := w.client("a")
		for _, rival := range []coord.Coordinator{c, w.admin} {
			first := w.join(c, "id", "first").must()
			w.requireTakesOver(first, w.join(rival, "id", "second"), "id=first", "id=second")
		}
	})
}

// KAFKA-14845, CURATOR-498, CURATOR-696
func TestGroupMemberWaitsOutItsOldSessionsNode(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		w.write("/pool", "")
		c := w.afterLostReply(coord.OpCreate, "/pool/a", w.outage)
		w.join(c, "a", "").must()
		require.Equal(t, 1, c.Stats().Expiries)
		require.Equal(t, w.sessionOf(c).ID(), w.statAt("/pool/a").EphemeralOwner)
	})
}

// zk-ruby 34
func TestGroupLeaveSparesASuccessorAfterALostReply(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.write("/pool", "") // A container could be swept between the two, and its counts with it.
		var successor *future[*recipes.Membership]
		c := w.afterLostReply(coord.OpDelete, "/pool/id", func() { <-successor.done })
		m := w.join(c, "id", "first").must()
		successor = w.join(w.admin, "id", "second")
		require.NoError(t, m.Leave(w.ctx))
		require.NoError(t, successor.err)
		made := w.statAt("/pool/id")
		require.Equal(t, "second", string(w.dataAt("/pool/id")))
		require.Equal(t, made.Czxid, w.statAt("/pool").Pzxid)
		require.EqualValues(t, 3, w.statAt("/pool").ChildVersion, "one left and one joined, once")
	})
}

// CURATOR-3
func TestGroupMemberThatLeavesWhileRegisteringAgainStaysOut(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		c := w.client("a")
		for step := range 16 {
			m := w.join(c, "a", "").must()
			require.NoError(t, w.admin.Delete(w.ctx, "/pool/a", coord.AnyVersion))
			time.Sleep(time.Duration(step) * 500 * time.Microsecond)
			require.NoError(t, m.Leave(w.ctx))
			time.Sleep(time.Second)
			require.Empty(t, w.children("/pool"), step)
		}
		m := w.join(c, "a", "").must()
		c.Close()
		w.await("the membership ends", m.Context().Done())
		require.ErrorIs(t, context.Cause(m.Context()), coord.ErrClosed)
		require.NoError(t, m.Leave(w.ctx))
	})
}

// kazoo 548
func TestSharesAGroupWithCurator(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		p := javaPeer(t, w, "Data.java")
		w.join(w.admin, "go", "1").must()
		require.Equal(t, "joined", p.ask("join /pool java 2"))
		w.awaitMembers("go=1", "java=2")
		w.eventually("Curator lists both", func() bool { return p.ask("members /pool") == "[go=1, java=2]" })
	})
}

func TestGroupShowsARestartAsANewIncarnation(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		m := w.join(w.admin, "m", "same").must()
		next := pull(w, recipes.NewGroup(w.admin, "/pool").Observe)
		first := next()[0]
		require.NoError(t, m.Update(w.ctx, []byte("other")))
		require.Equal(t, first.Incarnation, next()[0].Incarnation)
		require.NoError(t, m.Leave(w.ctx))
		w.join(w.admin, "m", "other").must()
		require.Greater(t, next()[0].Incarnation, first.Incarnation)
	})
}

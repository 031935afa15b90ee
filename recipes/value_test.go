package recipes_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
)

func appending(word string) func([]byte) ([]byte, error) {
	return func(old []byte) ([]byte, error) { return append(old, word...), nil }
}

func TestValueCompareAndSet(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		v := recipes.NewValue(w.admin, "/app/v")
		require.Zero(t, start(w, v.Get).must())
		set := func(version int64, data string) bool {
			ok, err := v.CompareAndSet(w.ctx, version, []byte(data))
			require.NoError(t, err)
			return ok
		}
		require.False(t, set(7, "no"))
		require.Zero(t, start(w, v.Get).must(), "a write that was declined must not show")
		require.True(t, set(0, ""))
		require.False(t, set(0, "no"), "writing nothing is a write")
		require.True(t, set(start(w, v.Get).must().Version, "yes"))
		require.Equal(t, "yes", string(w.dataAt("/app/v")))
		require.Empty(t, w.children("/app/v"))
	})
}

// KAFKA-1382
func TestValueUpdateIsNotRepeatedWhenARivalFollowsItsLostReply(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		c := w.afterLostReply(coord.OpSet, "/v", func() {
			_, err := recipes.NewValue(w.admin, "/v").Update(w.ctx, appending(" rival"))
			require.NoError(t, err)
		})
		data, err := recipes.NewValue(c, "/v").Update(w.ctx, appending("mine"))
		require.NoError(t, err)
		require.Equal(t, "mine", string(data))
		require.Equal(t, "mine rival", string(w.dataAt("/v")))
	})
}

// CURATOR-391
func TestValueIsNotFooledByARecreatedNodeOfTheSameVersion(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		w.write("/v", "old")
		v := recipes.NewValue(w.admin, "/v")
		before := start(w, v.Get).must()
		var seen []string
		data, err := v.Update(w.ctx, func(old []byte) ([]byte, error) {
			if seen = append(seen, string(old)); len(seen) == 1 {
				require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/v"))
				w.write("/v", "new")
				ok, err := v.CompareAndSet(w.ctx, before.Version, nil)
				require.NoError(t, err)
				require.False(t, ok)
			}
			return append(old, '!'), nil
		})
		require.NoError(t, err)
		require.Equal(t, []string{"old", "new"}, seen)
		require.Equal(t, "new!", string(data))
	})
}

// kazoo 569
func TestValueReadsNullAsEmptyAndNeverWritesIt(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		_, err := w.admin.Create(w.ctx, "/v", nil)
		require.NoError(t, err)
		require.Zero(t, start(w, recipes.NewCounter(w.admin, "/v").Get).must())
		ok, err := recipes.NewValue(w.admin, "/v").CompareAndSet(w.ctx, 0, nil)
		require.NoError(t, err)
		require.True(t, ok)
		require.NotNil(t, w.dataAt("/v"))
	})
}

// A node's version passes through -1, which a plain set takes for "any". The
// same kind as kazoo 730.
func TestValueStaysConditionalWhenItsVersionWraps(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		for _, version := range []int32{math.MaxInt32, -2, -1} {
			w.write("/v", "")
			require.NoError(t, w.sim.PresetVersion("/"+w.name+"/v", version))
			first := true
			data, err := recipes.NewValue(w.admin, "/v").Update(w.ctx, func(old []byte) ([]byte, error) {
				if first {
					first = false
					w.write("/v", "rival ")
				}
				return append(old, "mine"...), nil
			})
			require.NoError(t, err)
			require.Equal(t, "rival mine", string(data), version)
		}
	})
}

// CURATOR-623, CURATOR-311
func TestValueObserverReadsAgainOnANewSession(t *testing.T) {
	onBoth(t, func(t *testing.T, w *world) {
		next := pull(w, recipes.NewValue(w.client("a"), "/app/v").Observe)
		require.Zero(t, next())
		for _, data := range []string{"one", "two"} {
			w.inject(fault.Expire("a"))
			w.write("/app/v", data)
			require.Equal(t, data, string(next().Data))
		}
		require.NoError(t, recipes.DeleteAll(w.ctx, w.admin, "/app"))
		require.Zero(t, next())
	})
}

func TestSharesAValueWithCurator(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		p := javaPeer(t, w, "Data.java")
		theirsFirst, oursFirst := recipes.NewValue(w.admin, "/theirs/v"), recipes.NewValue(w.admin, "/ours/v")
		add := func(v *recipes.Value, word string) {
			_, err := v.Update(w.ctx, appending(word))
			require.NoError(t, err)
		}
		require.Equal(t, "seed", p.ask("share /theirs/v seed"))
		add(theirsFirst, "+go")
		require.Equal(t, "seen", p.ask("await /theirs/v seed+go"))

		const each = 40
		add(oursFirst, "first")
		require.Equal(t, "first", p.ask("share /ours/v unused"))
		for range each {
			p.send("append /ours/v J")
		}
		for range each {
			add(oursFirst, "G")
		}
		for range each {
			require.Equal(t, "appended", p.answer())
		}
		all := string(start(w, oursFirst.Get).must().Data)
		require.Equal(t, each, strings.Count(all, "J"), all)
		require.Equal(t, each, strings.Count(all, "G"), all)
	})
}

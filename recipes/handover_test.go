package recipes_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

type contender = func(c coord.Coordinator, path string) acquireFunc

// listing returns a mutex that lists after each release, as Curator's and 1589cc9's do.
func listing(c coord.Coordinator, path string) acquireFunc {
	return recipes.NewMultiMutex(c, []string{path}).Lock
}

func mutex(c coord.Coordinator, path string) acquireFunc { return recipes.NewMutex(c, path).Lock }

// contend has each kind of contender take the lock ten times, all starting together. It
// returns the round trips that pass between two holds, and the requests of each hold.
func (w *world) contend(path string, hold time.Duration, kinds ...contender) (roundTrips, requests float64) {
	const turns, roundTrip = 10, 2 * time.Millisecond
	var (
		sent, token atomic.Int64
		all         sync.WaitGroup
		locks       []acquireFunc
	)
	w.write(path, "")
	for i, kind := range kinds {
		locks = append(locks, kind(counting(w.client(fmt.Sprint(path, i)), &sent, anyRequest), path))
		w.release(start(w, locks[i]).must()) // A session's first lease waits for a renewal.
	}
	sent.Store(0)
	began := time.Now()
	for _, lock := range locks {
		all.Go(func() {
			for range turns {
				lease, err := lock(w.ctx)
				if !assert.NoError(w.t, err) {
					return
				}
				assert.Greater(w.t, lease.Token(), token.Swap(lease.Token()))
				time.Sleep(hold)
				assert.NoError(w.t, lease.Release(w.ctx))
			}
		})
	}
	all.Wait()
	holds := float64(turns * len(locks))
	roundTrips, requests = (float64(time.Since(began))/holds-float64(hold))/float64(roundTrip), float64(sent.Load())/holds
	w.t.Logf("%s: %.2f round trips and %.1f requests", path, roundTrips, requests)
	return roundTrips, requests
}

func TestHandOverTakesOneRoundTrip(t *testing.T) {
	const hold = 20 * time.Millisecond
	onSim(t, func(t *testing.T, w *world) {
		lists, mutexes := slices.Repeat([]contender{listing}, 8), slices.Repeat([]contender{mutex}, 8)
		slow, few := w.contend("/listing", hold, lists...)
		require.InDelta(t, 2, slow, 0.1)
		fast, more := w.contend("/mutex", hold, mutexes...)
		require.InDelta(t, 1, fast, 0.1)
		require.InDelta(t, few+2, more, 0.2)
		pair, _ := w.contend("/pair", hold, mutex, mutex)
		require.InDelta(t, 1, pair, 0.2)

		mixed, requests := w.contend("/mixed", hold, append(mutexes[1:], listing)...)
		require.Less(t, mixed, 1.5)
		require.Less(t, requests, more+0.1)
	})
}

func TestHandOverKeepsUpWithHoldsThatTakeNoTime(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		fast, _ := w.contend("/mutex", 0, slices.Repeat([]contender{mutex}, 8)...)
		require.InDelta(t, 1, fast, 0.1)
	})
}

// A real server commits creates that come together before it answers any of their listings.
func TestHandOverStaysFastAfterACrowdComesTogether(t *testing.T) {
	listsLate := func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		if len(ops) == 2 && ops[0].Kind == coord.OpCreate {
			return append(next(ctx, ops[0]), next(ctx, ops[1])...)
		}
		return next(ctx, ops...)
	}
	late := func(c coord.Coordinator, path string) acquireFunc { return mutex(coord.Intercept(c, listsLate), path) }
	onSim(t, func(t *testing.T, w *world) {
		fast, _ := w.contend("/mutex", 20*time.Millisecond, slices.Repeat([]contender{late}, 16)...)
		require.InDelta(t, 1, fast, 0.1)
	})
}

func TestHandOverIsFastAgainOnceOtherKindsHaveGone(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		var log callLog
		m := recipes.NewMutex(coord.Intercept(w.admin, log.intercept), "/l")
		takeOverFrom := func(kind contender) []string {
			holder := start(w, kind(w.admin, "/l")).must()
			waiter := start(w, m.Lock)
			time.Sleep(2 * time.Second)
			log.drain()
			w.release(holder)
			defer w.release(waiter.must())
			return log.drain()
		}
		require.Equal(t, []string{"children+set"}, takeOverFrom(listing))
		require.Empty(t, takeOverFrom(mutex))
	})
}

// Each call begins less than a round trip after the last, and so before that has had any answer.
func TestWaitersKeepTheirPlacesBehindAnyKindOfHolder(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		kinds := []contender{mutex, listing, mutex, mutex, listing, mutex}
		for h, holder := range []contender{mutex, listing} {
			path := fmt.Sprint("/l", h)
			held := start(w, holder(w.admin, path)).must()
			var (
				all    sync.WaitGroup
				served []int
			)
			locks := make([]acquireFunc, len(kinds))
			for i, kind := range kinds {
				locks[i] = kind(w.client(fmt.Sprint(path, i)), path)
			}
			for i, lock := range locks {
				all.Go(func() {
					if lease, err := lock(w.ctx); assert.NoError(t, err) {
						served = append(served, i)
						assert.NoError(t, lease.Release(w.ctx))
					}
				})
				time.Sleep(time.Millisecond)
			}
			time.Sleep(time.Second)
			w.release(held)
			all.Wait()
			require.Equal(t, []int{0, 1, 2, 3, 4, 5}, served)
		}
	})
}

func TestReleaseTakesOneRoundTripThoughItsNodeIsWatched(t *testing.T) {
	onSimAndStore(t, func(t *testing.T, w *world) {
		lease := start(w, mutex(w.admin, "/l")).must()
		time.Sleep(time.Second)
		began := time.Now()
		w.release(lease)
		require.Less(t, time.Since(began), 3*time.Millisecond)
	})
}

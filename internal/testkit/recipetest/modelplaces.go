package recipetest

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// placesModel has a crowd take a mutex in turns, while each client's requests leave a drawn time apart, and
// a client may be cut off. Calls are served in the order of their nodes, no call makes a second node, and tokens rise.
func placesModel(ctx context.Context, m *modelRun) {
	const contenders, turns = 4, 2
	m.must(m.Preload(map[string][]byte{lockPath: nil}))
	var (
		all    sync.WaitGroup
		mu     sync.Mutex
		served []*recipes.Lease
	)
	for i := range contenders {
		c := coord.Intercept(m.clients[i%2], oneByOne(pick(m, 0, 3*time.Millisecond+time.Duration(i))))
		lock := pick(m, recipes.NewMutex(c, lockPath).Lock, recipes.NewMutex(c, lockPath).Lock, recipes.NewMultiMutex(c, []string{lockPath}).Lock)
		hold := pick(m, 0, 20*time.Millisecond)
		all.Go(func() {
			for range turns {
				time.Sleep(time.Millisecond + time.Duration(11*i))
				lease := got(lock(ctx))(m)
				mu.Lock()
				served = append(served, lease)
				mu.Unlock()
				time.Sleep(hold)
				m.must(lease.Release(ctx))
			}
		})
	}
	for range m.Choose(3) {
		time.Sleep(time.Duration(1+m.Choose(12))*3*time.Millisecond + 500*time.Microsecond)
		m.must(m.Inject(ctx, fault.Refuse(pick(m, "a", "b")).For(100*time.Millisecond)))
	}
	all.Wait()
	for turn, lease := range served {
		node, _ := layout.ParseContender(path.Base(guarded(lease)[0]))
		require.EqualValues(m, turn, node.Sequence, "the number of the node that was served next")
		require.True(m, turn == 0 || lease.Token() > served[turn-1].Token(), "token %d does not rise", turn)
	}
}

// oneByOne sends a batch's requests with a pause before each, or as they are if that is zero.
func oneByOne(pause time.Duration) coord.Interceptor {
	return func(ctx context.Context, ops []coord.Op, next coord.Handler) (results []coord.Result) {
		if pause == 0 {
			return next(ctx, ops...)
		}
		for one := range slices.Chunk(ops, 1) {
			time.Sleep(pause)
			results = append(results, next(ctx, one...)...)
		}
		return results
	}
}

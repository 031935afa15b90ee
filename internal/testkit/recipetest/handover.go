package recipetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/recipes"
)

// handOverScenario has a mutex share its path with each kind of contender behind which a
// waiter must list. A MultiMutex of one path makes the requests of a mutex of 1589cc9.
func handOverScenario(st *stage) linearizability.History {
	history, leases := linearizability.NewRWMutex(), &register{st: st}
	st.prepare(lockPath)
	take := func(ctx context.Context, c coord.Coordinator, client string, s step) error {
		t := turn{acquire: recipes.NewMutex(c, lockPath).Lock}
		switch s.kind {
		case 1:
			t.acquire = recipes.NewMultiMutex(c, []string{lockPath}).Lock
		case 2: // Its token comes from a later listing of another path.
			t.acquire = recipes.NewMultiMutex(c, []string{lockPath, lockPath + "2"}).Lock
		case 3:
			t.acquire = recipes.NewElection(c, lockPath, client).Campaign
		case 4:
			t.acquire, t.try = recipes.NewMutex(c, lockPath).TryLock, true
		case 5:
			m := recipes.NewRWMutex(c, lockPath)
			writing := turn{hold: history.Lock(client)}
			write, err := m.Lock(ctx)
			if err != nil {
				return err
			}
			defer write.Release(ctx)
			if err := writing.use(ctx, c, s, write, leases, 1); err != nil {
				return err
			}
			t = turn{hold: history.RLock(client), shared: true, acquire: func(ctx context.Context) (*recipes.Lease, error) { return m.Downgrade(ctx, write) }}
			return except(t.take(ctx, c, s, leases, 1), recipes.ErrLeaseLost)
		}
		t.hold = history.Lock(client)
		return t.take(ctx, c, s, leases, 1)
	}
	other := 1 + st.choose("other kind", 5)
	st.cast(func(client, _ string) role {
		return play(st.script(2), func(ctx context.Context, c coord.Coordinator, _ int, s step) error {
			s.kind *= other
			return take(ctx, c, client, s)
		})
	})
	ctx, admin := st.finish()
	require.NoError(st, take(ctx, admin, "admin", step{}))
	return history
}

// evictionScenario has an operator delete the nodes of a mutex's contenders. One that is
// deleted while it has another ahead must never become a lease.
func evictionScenario(st *stage) linearizability.History {
	history := linearizability.NewMutex()
	var evicted, granted sync.Map // by path
	take := func(ctx context.Context, c coord.Coordinator, client string, s step) error {
		t := turn{hold: history.Lock(client), acquire: recipes.NewMutex(c, lockPath).Lock, work: func(lease *recipes.Lease) {
			granted.Store(lease.Guard().Path, true)
			time.Sleep(time.Duration(1+s.arg) * 10 * time.Millisecond)
		}}
		return t.take(ctx, c, s, &register{st: st}, 1) // The operator makes leases overlap, so none is compared.
	}
	st.prepare(lockPath)
	contender := func(client, _ string) role {
		return play(st.script(1), func(ctx context.Context, c coord.Coordinator, _ int, s step) error { return take(ctx, c, client, s) })
	}
	st.cast(contender)
	st.work("a", contender("a", "")) // It takes four for both that a waiter watches to go before the holder.
	st.work("a", play(append(st.script(3), step{}), func(ctx context.Context, c coord.Coordinator, _ int, s step) error {
		time.Sleep(3 * time.Millisecond)
		line, err := recipes.NewMutex(c, lockPath).Contenders(ctx)
		if len(line) == 0 {
			return err
		}
		first, victim := line[0], line[(1+s.kind)%len(line)]
		st.evicted.victims.Store(victim.Path, true)
		r := c.Batch(ctx, coord.MultiOp(coord.CheckOp(first.Path, coord.AnyVersion), coord.DeleteOp(victim.Path, coord.AnyVersion)))[0]
		if r.Err == nil && victim != first {
			evicted.Store(victim.Path, true)
		}
		return except(r.Err, coord.ErrNoNode, coord.ErrUnknownOutcome, coord.ErrThrottled)
	}))
	ctx, admin := st.finish()
	errs := []error{take(ctx, admin, "admin", step{})}
	for path := range evicted.Range {
		if _, ok := granted.Load(path); ok {
			errs = append(errs, fmt.Errorf("%s was granted after it was deleted", path))
		}
	}
	require.NoError(st, errors.Join(errs...))
	return history
}

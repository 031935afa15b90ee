package recipetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// sees returns nil once an observer has yielded what is wanted, as describe puts it, or else its error.
func sees[T any](observer iter.Seq2[T, error], describe func(T) any, want any) error {
	var failure error
	for state, err := range observer {
		if failure != nil {
			return errors.New("the observer has gone on after an error")
		} else if failure = err; err == nil && same("", describe(state), want) == nil {
			return nil
		}
	}
	if failure == nil {
		return errors.New("the observer has stopped without an error")
	}
	return failure
}

// keep releases a lease, if there is one, after the trial.
func (tr *trial) keep(lease *recipes.Lease, err error) error {
	if err == nil {
		tr.afterwards(func() { _ = lease.Release(tr.ctx) }) // The obstacle may have ended it.
	}
	return err
}

// behind returns a call that waits for the leases which the admin first takes.
func behind(name string, waiter func(coord.Coordinator, string) acquireFunc, holders ...func(coord.Coordinator, string) acquireFunc) call {
	return call{name, func(tr *trial) func(context.Context) error {
		first := got(holders[0](tr.admin, tr.path)(tr.ctx))(tr)
		tr.later(func() { tr.must(first.Release(tr.ctx)) })
		last := make(chan *recipes.Lease, len(holders))
		for _, holder := range holders[1:] {
			tr.others.Go(func() {
				lease := got(holder(tr.admin, tr.path)(tr.ctx))(tr)
				last <- lease
				time.Sleep(time.Second / 2)
				tr.must(lease.Release(tr.ctx))
			})
			settleBriefly()
		}
		return func(ctx context.Context) error {
			lease, err := waiter(tr.c, tr.target())(ctx)
			if tr.keep(lease, err) != nil {
				return err
			}
			for range holders[1:] {
				first = <-last
			}
			return same("that the last holder has gone, with a lower token", first.Context().Err() != nil && first.Token() < lease.Token(), true)
		}
	}}
}

func settleBriefly() { time.Sleep(50*time.Millisecond + 43) }

func mutexAt(c coord.Coordinator, path string) acquireFunc  { return recipes.NewMutex(c, path).Lock }
func writerAt(c coord.Coordinator, path string) acquireFunc { return recipes.NewRWMutex(c, path).Lock }
func permitAt(c coord.Coordinator, path string) acquireFunc {
	return recipes.NewSemaphore(c, path, 1).Acquire
}
func leaderAt(c coord.Coordinator, path string) acquireFunc {
	return recipes.NewElection(c, path, "leader").Campaign
}
func bothAt(c coord.Coordinator, path string) acquireFunc {
	return recipes.NewMultiMutex(c, []string{path, path + "2"}).Lock
}

// locked returns a call that tries a lock which the admin holds.
func locked(name string, try, holder func(coord.Coordinator, string) acquireFunc) call {
	return call{name, func(tr *trial) func(context.Context) error {
		tr.must(tr.keep(holder(tr.admin, tr.path)(tr.ctx)))
		return func(ctx context.Context) error {
			if err := tr.keep(try(tr.c, tr.target())(ctx)); err != nil {
				return except(err, recipes.ErrLocked)
			}
			return errors.New("it has got a lock that is held")
		}
	}}
}

func contenderID(c recipes.Contender) any { return c.ID }

var lockCalls = []call{
	behind("Mutex.Lock", mutexAt, mutexAt, mutexAt),
	behind("Mutex.Lock behind a writer", mutexAt, writerAt),
	behind("MultiMutex.Lock", bothAt, func(c coord.Coordinator, path string) acquireFunc { return mutexAt(c, path+"2") }),
	behind("Semaphore.Acquire", permitAt, permitAt),
	locked("Mutex.TryLock", func(c coord.Coordinator, path string) acquireFunc { return recipes.NewMutex(c, path).TryLock }, mutexAt),
	locked("Semaphore.TryAcquire", func(c coord.Coordinator, path string) acquireFunc { return recipes.NewSemaphore(c, path, 1).TryAcquire }, permitAt),
	{"Lease.Release", func(tr *trial) func(context.Context) error {
		lease := got(bothAt(tr.c, tr.path)(tr.ctx))(tr)
		return func(ctx context.Context) error {
			err := lease.Release(ctx)
			if err == nil {
				return same("the nodes that are left", tr.owned(), []string{})
			}
			return err
		}
	}},
	{"Mutex.Run", func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		return func(ctx context.Context) error {
			ran := false
			err := recipes.NewMutex(tr.c, tr.target()).Run(ctx, func(ctx context.Context, _ *recipes.Lease) error {
				settleBriefly()
				ran = true
				return ctx.Err()
			})
			return gives(ran, true, err)
		}
	}},
	{"RWMutex.Downgrade", func(tr *trial) func(context.Context) error {
		m := recipes.NewRWMutex(tr.c, tr.path)
		write := got(m.Lock(tr.ctx))(tr)
		tr.must(tr.keep(write, nil))
		tr.refused(errOf(m.Downgrade(tr.ctx, nil)), errOf(recipes.NewRWMutex(tr.c, tr.path+"2").Downgrade(tr.ctx, write)))
		return func(ctx context.Context) error {
			read, err := m.Downgrade(ctx, write)
			if tr.keep(read, err) != nil {
				return err
			}
			return same("that the token rises, and the write lease has ended", read.Token() > write.Token() && write.Context().Err() != nil, true)
		}
	}},
	{"Election.Leader", func(tr *trial) func(context.Context) error {
		tr.must(tr.keep(leaderAt(tr.admin, tr.path)(tr.ctx)))
		return func(ctx context.Context) error {
			leader, err := recipes.NewElection(tr.c, tr.target(), "").Leader(ctx)
			return gives(leader.ID, "leader", err)
		}
	}},
	oneOf("Election.Observe", observeSuccessor, observeCrowd),
}

var dataCalls = []call{
	{"Counter.Add", func(tr *trial) func(context.Context) error {
		counter, busy := recipes.NewCounter(tr.c, tr.path), int64(pick(tr.modelRun, 0, 5))
		for range busy { // It then has a spare ticket.
			tr.must(errOf(counter.Next(tr.ctx)))
		}
		tr.effect = func() bool { return got(recipes.NewCounter(tr.admin, tr.path).Get(tr.ctx))(tr) == busy+7 }
		return func(ctx context.Context) error {
			first, err := counter.Reserve(ctx, 7)
			return gives(first, busy+1, err)
		}
	}},
	{"Counter.Get", func(tr *trial) func(context.Context) error {
		tr.must(errOf(recipes.NewCounter(tr.admin, tr.path).Add(tr.ctx, 3)))
		return func(ctx context.Context) error {
			n, err := recipes.NewCounter(tr.c, tr.target()).Get(ctx)
			return gives(n, 3, err)
		}
	}},
	{"TypedValue.Update", func(tr *trial) func(context.Context) error {
		tr.effect = func() bool { return got(numberAt(tr.admin, tr.path).Get(tr.ctx))(tr).Value == 1 }
		return func(ctx context.Context) error {
			n, err := numberAt(tr.c, tr.target()).Update(ctx, func(old int) (int, error) { return old + 1, nil })
			return gives(n, 1, err)
		}
	}},
	{"TypedValue.CompareAndSet", func(tr *trial) func(context.Context) error {
		tr.effect = func() bool { return got(numberAt(tr.admin, tr.path).Get(tr.ctx))(tr).Value == 1 }
		return func(ctx context.Context) error {
			swapped, err := numberAt(tr.c, tr.target()).CompareAndSet(ctx, 0, 1)
			if swapped == (err != nil) {
				return fmt.Errorf("it has returned %v with the error %s", swapped, fmt.Sprint(err))
			}
			return err
		}
	}},
	{"TypedValue.Observe", func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		tr.later(func() { tr.must(numberAt(tr.admin, tr.path).Set(tr.ctx, 2)) })
		return func(ctx context.Context) error {
			return sees(numberAt(tr.c, tr.target()).Observe(ctx), func(s recipes.TypedSnapshot[int]) any { return s.Value }, 2)
		}
	}},
	{"Cache", func(tr *trial) func(context.Context) error {
		tr.strict, tr.outlasts = true, true
		tr.must(tr.Preload(map[string][]byte{tr.path + "/a/b": nil}))
		tr.later(func() { tr.must(recipes.SetAll(tr.ctx, tr.admin, tr.path+"/a/c", nil)) })
		return func(ctx context.Context) error {
			cache := recipes.NewCache(tr.c, tr.target(), recipes.CacheSubtree)
			running, stop := context.WithCancel(tr.ctx)
			tr.afterwards(stop)
			time.AfterFunc(time.Millisecond, func() { _ = cache.Run(running) }) // Ready and Observe return its error.
			for changes, err := range cache.Observe(ctx) {
				if err = gives(len(changes) >= 3, true, cmp.Or(err, cache.Ready(ctx))); err != nil {
					return err
				}
				break
			}
			tr.must(same("the children above it", len(cache.Children("/app")), 0))
			tr.refused(cache.Run(ctx), recipes.NewCache(tr.c, tr.path, 0).Run(ctx))
			return sees(cache.Observe(ctx), func([]recipes.Change) any { return len(cached(cache, tr.path)) }, 4)
		}
	}},
	{"SetAll", func(tr *trial) func(context.Context) error {
		tr.strict, tr.writesBare = true, true
		tr.effect = func() bool { n, _ := tr.Node(tr.path); return string(n.Data) == "set" }
		return func(ctx context.Context) error { return recipes.SetAll(ctx, tr.c, tr.target(), []byte("set")) }
	}},
	{"DeleteAll", func(tr *trial) func(context.Context) error {
		tr.strict, tr.writes = true, true
		tr.must(tr.Preload(map[string][]byte{tr.path + "/a/b": nil, tr.path + "/c": nil}))
		return func(ctx context.Context) error {
			began := time.Now()
			err := recipes.DeleteAll(ctx, tr.c, tr.target())
			return gives([]bool{tr.exists(tr.path), time.Since(began) > time.Millisecond && !tr.struck.Load()}, []bool{false, false}, err)
		}
	}},
}

func numberAt(c coord.Coordinator, path string) *recipes.TypedValue[int] {
	return recipes.ValueOf[int](recipes.NewValue(c, path))
}

// observeSuccessor has the election be empty, and then missing, between two leaders.
func observeSuccessor(tr *trial) func(context.Context) error {
	tr.strict, tr.outlasts = true, true
	first := got(recipes.NewElection(tr.admin, tr.path, "first").Campaign(tr.ctx))(tr)
	tr.later(func() {
		tr.must(first.Release(tr.ctx))
		settleBriefly()
		tr.must(recipes.DeleteAll(tr.ctx, tr.admin, tr.path))
		settleBriefly()
		tr.must(tr.keep(leaderAt(tr.admin, tr.path)(tr.ctx)))
	})
	return func(ctx context.Context) error {
		return sees(recipes.NewElection(tr.c, tr.target(), "").Observe(ctx), contenderID, "leader")
	}
}

// observeCrowd has so many candidates that the observer goes by their hint.
func observeCrowd(tr *trial) func(context.Context) error {
	tr.strict, tr.outlasts = true, true
	tr.must(tr.Preload(latchNodes(tr.path, 1, 40)), tr.Preload(map[string][]byte{tr.path: frontHint(0, 1)}))
	return func(ctx context.Context) error {
		return sees(recipes.NewElection(tr.c, tr.target(), "").Observe(ctx), contenderID, 1)
	}
}

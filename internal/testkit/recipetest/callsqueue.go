package recipetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

func (tr *trial) queue() *recipes.Queue { return recipes.NewQueue(tr.admin, tr.path) }

// counts returns how many items are waiting, claimed, delayed and dead.
func (tr *trial) counts() [4]int { return countsOf(got(tr.queue().Stats(tr.ctx))(tr)) }

func countsOf(s recipes.QueueStats) [4]int { return [4]int{s.Waiting, s.Claimed, s.Delayed, s.Dead} }

// bury makes a dead letter, and returns its id.
func (tr *trial) bury() string {
	q := tr.queue()
	tr.must(q.Put(tr.ctx, []byte("dead"), 0))
	stop := tr.start(tr.ctx, func(ctx context.Context) error {
		return q.Run(ctx, func(context.Context, *recipes.Claim) error { return recipes.NoRetry(errDone) })
	})
	settleBriefly()
	stop()
	return got(q.DeadLetters(tr.ctx))(tr)[0].ID
}

// puts returns a call that adds one item to a queue which has another, with or without a key or a delay.
func puts(name, key string, delay time.Duration, want [4]int) call {
	return call{name, func(tr *trial) func(context.Context) error {
		due := time.Now().Add(delay)
		tr.must(tr.queue().PutAt(tr.ctx, nil, 0, time.Now().Add(time.Hour)))
		tr.effect = func() bool { return tr.counts() == want }
		return func(ctx context.Context) error {
			return recipes.NewQueue(tr.c, tr.target()).WithKey(key).PutAt(ctx, nil, 0, due)
		}
	}}
}

// takes returns a call that gets the item which setUp puts, at once or later.
func takes(name string, take func(*recipes.Queue, context.Context) (*recipes.Claim, error), setUp func(*trial)) call {
	return call{name, func(tr *trial) func(context.Context) error {
		setUp(tr)
		return func(ctx context.Context) error {
			claim, err := take(recipes.NewQueue(tr.c, tr.target()).WithMaxDeliveries(1), ctx)
			isItem := func(l recipes.DeadLetter) bool { return string(l.Data) == "item" }
			if err != nil && slices.ContainsFunc(got(tr.queue().DeadLetters(tr.ctx))(tr), isItem) {
				return recipes.ErrLeaseLost // A claim that was lost on its way has used up the delivery.
			} else if err != nil {
				return err
			}
			tr.afterwards(func() { _ = claim.Release(tr.ctx) }) // The obstacle may have ended it.
			return same("the item and its deliveries", []any{string(claim.Data()), claim.Deliveries()}, []any{"item", 1})
		}
	}}
}

// runs returns a call of Run whose one job ends with result. Its item is never lost or doubled.
func runs(name string, result error, want [4]int) call {
	return call{name, func(tr *trial) func(context.Context) error {
		tr.outlasts = true
		tr.must(tr.queue().WithKey("k").Put(tr.ctx, nil, 0))
		tr.afterwards(func() {
			n := tr.counts()
			tr.must(same("that there is one item, or none once it is done", n[0]+n[1]+n[2]+n[3] == 1 || n == want, true))
		})
		return func(ctx context.Context) error {
			running, stop := context.WithTimeout(ctx, 4*time.Second)
			defer stop()
			q := recipes.NewQueue(tr.c, tr.target()).WithBackoff(2*time.Second, 2*time.Second)
			err := q.Run(running, func(context.Context, *recipes.Claim) error { return result })
			if err = except(err, context.DeadlineExceeded); err != nil || tr.mayHideErrors() {
				return err
			}
			return same("the queue", tr.counts(), want)
		}
	}}
}

var queueCalls = []call{
	puts("Queue.Put", "", -time.Second, [4]int{1, 0, 1, 0}),
	puts("Queue.Put with a key", "k", -time.Second, [4]int{1, 0, 1, 0}),
	puts("Queue.PutAt", "", time.Hour, [4]int{0, 0, 2, 0}),
	puts("Queue.PutAt with a key", "k", time.Hour, [4]int{0, 0, 2, 0}),
	{"Queue.PutWith a key that waits", func(tr *trial) func(context.Context) error {
		tr.must(tr.queue().WithKey("k").Put(tr.ctx, nil, 0))
		tr.effect = func() bool { return tr.exists(tr.path + "2") }
		tr.afterwards(func() { tr.must(same("the queue", tr.counts(), [4]int{1})) })
		return func(ctx context.Context) error {
			return recipes.NewQueue(tr.c, tr.target()).WithKey("k").PutWith(ctx, nil, 0, coord.CreateOp(tr.path+"2", nil))
		}
	}},
	takes("Queue.Take", (*recipes.Queue).Take, func(tr *trial) {
		tr.later(func() { tr.must(tr.queue().WithKey("k").Put(tr.ctx, []byte("item"), 0)) })
	}),
	takes("Queue.Take behind another", (*recipes.Queue).Take, func(tr *trial) {
		stop := tr.start(tr.ctx, func(ctx context.Context) error { return errOf(tr.queue().Take(ctx)) })
		settleBriefly()
		tr.later(func() {
			stop()
			tr.must(tr.queue().Put(tr.ctx, []byte("item"), 0))
		})
	}),
	takes("Queue.TryTake of one that was delayed", (*recipes.Queue).TryTake, func(tr *trial) {
		tr.must(tr.queue().PutAt(tr.ctx, []byte("item"), 0, time.Now().Add(40*time.Millisecond)))
		settleBriefly()
	}),
	takes("Queue.TryTake behind one that is spent", (*recipes.Queue).TryTake, func(tr *trial) {
		q := tr.queue()
		tr.must(q.Put(tr.ctx, []byte("spent"), 0), q.Put(tr.ctx, []byte("item"), 1))
		tr.must(got(q.Take(tr.ctx))(tr).Release(tr.ctx))
	}),
	takes("Queue.TryTake among many that are delayed", func(q *recipes.Queue, ctx context.Context) (*recipes.Claim, error) {
		if _, err := q.TryTake(ctx); !errors.Is(err, recipes.ErrEmpty) {
			return nil, cmp.Or(err, errors.New("it has got an item early"))
		}
		time.Sleep(2500 * time.Millisecond)
		return q.TryTake(ctx)
	}, func(tr *trial) {
		tr.preloadNeverDue(tr.path, 16)
		tr.later(func() { tr.must(tr.queue().PutAt(tr.ctx, []byte("item"), 0, time.Now().Add(time.Second/4))) })
	}),
	{"Claim.AckWith", func(tr *trial) func(context.Context) error {
		q := recipes.NewQueue(tr.c, tr.path)
		puts := pick(tr.modelRun, 1, 5, 6) // With five it has a spare ticket, and with six an operator deletes that.
		for range puts {
			tr.must(q.Put(tr.ctx, nil, 0))
		}
		if puts == 6 {
			tr.evictAll()
		}
		claim, before := got(q.Take(tr.ctx))(tr), got(q.Len(tr.ctx))(tr)
		tr.effect = func() bool {
			recorded := tr.exists(tr.path + "2")
			tr.must(same("that the item has gone", got(tr.queue().Len(tr.ctx))(tr) < before, recorded))
			return recorded
		}
		return func(ctx context.Context) error { return claim.AckWith(ctx, coord.CreateOp(tr.path+"2", nil)) }
	}},
	{"Claim.Ack", func(tr *trial) func(context.Context) error {
		tr.must(tr.queue().Put(tr.ctx, nil, 0))
		claim := got(recipes.NewQueue(tr.c, tr.path).Take(tr.ctx))(tr)
		tr.outlasts, tr.effect = true, func() bool { return tr.counts() == [4]int{} }
		return func(ctx context.Context) error {
			err := claim.Ack(ctx)
			if except(err, coord.ErrClosed, coord.ErrSessionExpired) == nil && except(err, recipes.ErrLeaseLost, coord.ErrUnknownOutcome) != nil {
				return fmt.Errorf("the error %q does not say what has become of the item", err.Error())
			}
			return err
		}
	}},
	{"Claim.Release", func(tr *trial) func(context.Context) error {
		tr.must(tr.queue().Put(tr.ctx, nil, 0))
		claim := got(recipes.NewQueue(tr.c, tr.path).Take(tr.ctx))(tr)
		return func(ctx context.Context) error {
			err := claim.Release(ctx)
			return gives(tr.counts(), [4]int{1}, err)
		}
	}},
	runs("Queue.Run", nil, [4]int{}),
	runs("Queue.Run with a retry", recipes.RetryAfter(nil, time.Hour), [4]int{0, 0, 1, 0}),
	runs("Queue.Run with no retry", recipes.NoRetry(errDone), [4]int{0, 0, 0, 1}),
	{"Queue.Stats", func(tr *trial) func(context.Context) error {
		tr.bury()
		tr.must(tr.queue().Put(tr.ctx, nil, 0), tr.queue().PutAt(tr.ctx, nil, 0, time.Now().Add(time.Hour)))
		return func(ctx context.Context) error {
			stats, err := recipes.NewQueue(tr.c, tr.target()).Stats(ctx)
			return gives([]any{countsOf(stats), stats.Oldest.IsZero()}, []any{[4]int{1, 0, 1, 1}, false}, err)
		}
	}},
	{"Queue.DeadLetters", func(tr *trial) func(context.Context) error {
		want := []recipes.DeadLetter{{ID: tr.bury(), Data: []byte("dead"), Deliveries: 1, LastError: errDone.Error()}}
		return func(ctx context.Context) error {
			letters, err := recipes.NewQueue(tr.c, tr.target()).DeadLetters(ctx)
			return gives(letters, want, err)
		}
	}},
	{"Queue.Requeue", func(tr *trial) func(context.Context) error {
		id := tr.bury()
		tr.effect = func() bool { return tr.counts() == [4]int{1} }
		return func(ctx context.Context) error { return recipes.NewQueue(tr.c, tr.target()).Requeue(ctx, id) }
	}},
	{"Queue.Discard", func(tr *trial) func(context.Context) error {
		id := tr.bury()
		tr.effect = func() bool { return tr.counts() == [4]int{} }
		return func(ctx context.Context) error { return recipes.NewQueue(tr.c, tr.target()).Discard(ctx, id) }
	}},
}

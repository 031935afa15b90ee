package recipetest

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

var barrierCalls = []call{
	{"Barrier.Set", func(tr *trial) func(context.Context) error {
		tr.effect = func() bool { _, ok := tr.Node(tr.path); return ok }
		return func(ctx context.Context) error { return recipes.NewBarrier(tr.c, tr.target()).Set(ctx) }
	}},
	{"Barrier.Wait", func(tr *trial) func(context.Context) error {
		tr.strict = true
		b := recipes.NewBarrier(tr.admin, tr.path)
		tr.must(b.Set(tr.ctx))
		tr.later(func() { tr.must(b.Remove(tr.ctx)) })
		return func(ctx context.Context) error {
			err := recipes.NewBarrier(tr.c, tr.target()).Wait(ctx)
			_, closed := tr.Node(tr.path)
			return gives(closed, false, err)
		}
	}},
	oneOf("DoubleBarrier.Enter", enterSecond, enterAndCallRoll, enterAndGiveUp),
	{"Participant.Leave", func(tr *trial) func(context.Context) error {
		entered := make(chan *recipes.Participant)
		go func() { entered <- got(recipes.NewDoubleBarrier(tr.admin, tr.path, 2).Enter(tr.ctx))(tr) }()
		p, other := got(recipes.NewDoubleBarrier(tr.c, tr.path, 2).Enter(tr.ctx))(tr), <-entered
		tr.later(func() {
			ctx, cancel := context.WithTimeout(tr.ctx, time.Second)
			defer cancel()
			tr.must(except(other.Leave(ctx), ctx.Err(), context.DeadlineExceeded))
		})
		return func(ctx context.Context) error {
			err := p.Leave(ctx)
			_, ready := tr.Node(tr.path + "/ready")
			return gives([]bool{other.Context().Err() != nil, ready}, []bool{true, false}, err)
		}
	}},
}

// enterSecond has the caller come when another waits.
func enterSecond(tr *trial) func(context.Context) error {
	other, cancel := context.WithTimeout(tr.ctx, 12*time.Second)
	passed := false
	tr.effect = func() bool { return passed }
	tr.others.Go(func() {
		defer cancel()
		if p, err := recipes.NewDoubleBarrier(tr.admin, tr.path, 2).Enter(other); err == nil {
			passed = true
			_ = p.Leave(other) // The caller's node may be left.
		}
	})
	settleBriefly()
	return func(ctx context.Context) error {
		p, err := recipes.NewDoubleBarrier(tr.c, tr.target(), 2).Enter(ctx)
		if err == nil {
			tr.afterwards(func() { _ = p.Leave(tr.ctx) }) // The obstacle may have ended its place.
		}
		return err
	}
}

// enterAndCallRoll has the caller wait for an answer, and then start the round.
func enterAndCallRoll(tr *trial) func(context.Context) error {
	tr.strict, tr.writes = true, true
	other := tr.path + "/" + lastWaiter
	tr.must(tr.Preload(map[string][]byte{other: nil}))
	tr.later(func() {
		for range 3 { // After some obstacles it is called again.
			tr.answerRoll(tr.ctx, other)
			settle()
		}
	})
	return func(ctx context.Context) error {
		p, err := recipes.NewDoubleBarrier(tr.c, tr.target(), 2).Enter(ctx)
		if err != nil {
			return err
		}
		node, _ := tr.Node(other)
		tr.strict = p.Context().Err() == nil // A refusal comes too late once it has been counted.
		tr.afterwards(func() {
			tr.evict(tr.ctx, other)
			_ = p.Leave(tr.ctx) // The obstacle may have ended its place.
		})
		return same("that the other has answered", strings.HasPrefix(string(node.Data), "present "), true)
	}
}

// enterAndGiveUp has the caller answer a roll call that comes to nothing. Unless it says
// that it may have counted, no round must be able to start with it.
func enterAndGiveUp(tr *trial) func(context.Context) error {
	tr.writes = true
	caller := tr.path + "/" + firstWaiter
	tr.must(tr.Preload(map[string][]byte{caller: nil}))
	var called atomic.Bool
	tr.later(func() { called.Store(tr.callRoll(tr.ctx, tr.path)) })
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, 3*time.Second, errInterrupted)
		defer cancel()
		_, err := recipes.NewDoubleBarrier(tr.c, tr.target(), 2).Enter(ctx)
		if errors.Is(err, coord.ErrUnknownOutcome) && tr.struck.Load() && len(tr.obstacle.excuses) > 0 {
			return nil
		} else if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, coord.ErrUnknownOutcome) {
			return cmp.Or(err, errors.New("it has passed"))
		}
		node, _ := tr.Node(caller)
		return same("that a round can still start with it", called.Load() && (node.Stat.Version == 0 || len(tr.owned()) > 0), false)
	}
}

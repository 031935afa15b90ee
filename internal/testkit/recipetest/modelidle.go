package recipetest

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/internal/layout"
	"github.com/paddock/paddock/recipes"
)

// inAnyOrder takes every step, in an order that it draws.
func (m *modelRun) inAnyOrder(steps ...func()) {
	for len(steps) > 0 {
		i := m.Choose(len(steps))
		steps[i]()
		steps = slices.Delete(steps, i, i+1)
	}
}

// itemPaths returns the paths of the items of priority 0.
func (m *modelRun) itemPaths() []string {
	return slices.DeleteFunc(m.below(jobsPath+"/"+layout.PriorityDir(0)+"/"), func(path string) bool { return !strings.Contains(path, string(layout.Item)) })
}

// itemName returns the name of an item that a model stores by hand.
func itemName(number int) string {
	return layout.WithSequence(layout.Item.Name(strings.Repeat("0", 36)), int64(number))
}

// A bystander is an idle consumer that waits behind some dead ones.
type bystander struct {
	*modelRun
	ctx    context.Context
	client coord.Coordinator
	other  *recipes.Queue // of a producer and consumer that is never idle
	dead   []string
	// least and most bound the head start that it gives the others.
	least, most time.Duration
	taking      *future[*recipes.Claim]
	looked      atomic.Pointer[time.Time] // its first request since it began to wait
}

// bystanderModel has an idle consumer that is not the first. It makes no request while others see to the
// items. It looks at one that stays unclaimed, after a head start for each doubling of those ahead.
func bystanderModel(ctx context.Context, m *modelRun) {
	m.Heal()
	rank, trip := pick(m, 2, 1, 4), pick(m, 0, 15*time.Millisecond+1, 60*time.Millisecond+1)
	headStart := func(trips time.Duration) time.Duration {
		return time.Duration(bits.Len(uint(rank))) * min(max(trips*trip, 100*time.Millisecond), 500*time.Millisecond)
	}
	b := &bystander{modelRun: m, ctx: ctx, other: recipes.NewQueue(m.clients[0], jobsPath), least: headStart(10), most: headStart(20)}
	b.client = coord.Intercept(distant(m.clients[1], trip), func(ctx context.Context, ops []coord.Op, next coord.Handler) []coord.Result {
		now := time.Now()
		b.looked.CompareAndSwap(nil, &now)
		return next(ctx, ops...)
	})
	for i := range rank {
		b.dead = append(b.dead, jobsPath+"/"+layout.Idle+"/"+layout.WithSequence(layout.Lock.Name(strings.Repeat("0", 36)), int64(i)))
		m.must(m.Preload(map[string][]byte{b.dead[i]: nil}))
	}
	m.inAnyOrder(b.staysQuiet, b.getsWhatIsLeft, b.getsWhatFallsDue, b.sharesABurst, b.missesNothing, b.keepsItsPlace)

	b.wait(b.client)
	for i, path := range b.dead {
		if b.quiet("while one is ahead"); i == rank-1 && m.Choose(2) == 1 { // It misses that event.
			m.must(m.Inject(ctx, fault.Refuse("b").For(time.Second/4)))
		}
		m.evict(ctx, path)
	}
	time.Sleep(2 * time.Second)
	require.Len(m, watchesOf(m.clients[1]), 1, "the first consumer needs one watch")
	b.finishLook()
	b.gets(b.put(), 0, 0)
}

// wait begins a take, and returns once that is idle.
func (b *bystander) wait(c coord.Coordinator) {
	b.taking = begin(b.ctx, recipes.NewQueue(c, jobsPath).Take)
	settle()
	b.finishLook()
}

// finishLook waits until the consumer has made no request for longer than a round trip. One that acts
// as the first also looks when the servers remove an emptied directory, which can be at any time.
func (b *bystander) finishLook() {
	for b.looked.Swap(nil) != nil {
		time.Sleep(100*time.Millisecond + 41)
	}
}

func (b *bystander) put() time.Time {
	b.must(b.other.Put(b.ctx, nil, 0))
	return time.Now()
}

// claim has the other consumer take an item, well within its head start.
func (b *bystander) claim() *recipes.Claim {
	settleBriefly()
	return got(b.other.TryTake(b.ctx))(b)
}

func (b *bystander) quiet(when string) {
	time.Sleep(2 * time.Second)
	require.Nil(b, b.looked.Load(), "it has looked %s", when)
}

// gets fails unless the take looks so long after since, and gets an item.
func (b *bystander) gets(since time.Time, least, most time.Duration) {
	time.Sleep(time.Until(since.Add(most + 2*time.Second)))
	claim := got(b.taking.result())(b)
	require.WithinRange(b, *b.looked.Load(), since.Add(least-time.Microsecond), since.Add(most+2*time.Millisecond))
	b.must(claim.Ack(b.ctx))
}

func (b *bystander) staysQuiet() {
	b.put()
	early := b.claim()
	b.wait(b.client)
	b.must(early.Ack(b.ctx))
	b.put()
	b.must(b.claim().Release(b.ctx), b.claim().Ack(b.ctx))
	b.quiet("at items that another has finished")

	b.must(b.other.PutAt(b.ctx, nil, 0, time.Now().Add(time.Second)))
	settle()
	b.must(b.claim().Ack(b.ctx))
	b.quiet("at a delayed item that another has finished")

	b.put()
	claim := b.claim()
	b.quiet("at an item that is claimed")
	b.put()
	for _, path := range b.itemPaths() {
		b.evict(b.ctx, path)
	}
	b.must(claim.Release(b.ctx))
	b.quiet("at items that an operator has deleted")

	for _, name := range []string{"notes/" + itemName(0), "notes/" + layout.Taken(itemName(0)), "notes/priority-000/" + itemName(0), "priority-000/notes", "delayed/notes", "idle/notes"} {
		b.must(b.Preload(map[string][]byte{jobsPath + "/" + name: nil}))
		settleBriefly()
		b.apply(b.ctx, coord.SetOp(b.dead[0], nil, coord.AnyVersion))
		b.quiet("at " + name)
		b.evict(b.ctx, jobsPath+"/"+name)
	}
	b.quiet("at nodes of no kind")
	b.gets(b.put(), b.least, b.most)
}

func (b *bystander) getsWhatIsLeft() {
	b.wait(b.client)
	b.put()
	claim := b.claim()
	settle()
	b.must(claim.Release(b.ctx))
	b.gets(time.Now(), b.least, b.most)

	b.wait(b.client) // Neither a later item nor an edit puts the look off.
	since := b.put()
	settleBriefly()
	b.apply(b.ctx, coord.SetOp(b.itemPaths()[0], nil, coord.AnyVersion))
	b.must(b.other.PutAt(b.ctx, nil, 0, time.Now().Add(time.Hour)))
	if len(b.dead) > 1 {
		b.put()
		defer func() { b.must(b.claim().Ack(b.ctx)) }()
	}
	b.gets(since, b.least, b.most)
}

func (b *bystander) getsWhatFallsDue() {
	for _, known := range []bool{true, false} {
		if !known {
			b.wait(b.client)
		}
		due := time.Now().Add(4 * time.Second)
		if b.must(b.other.PutAt(b.ctx, nil, 0, due)); known {
			b.wait(b.client)
		}
		time.Sleep(time.Until(due))
		settleBriefly()
		b.must(b.other.PutAt(b.ctx, nil, 0, due.Add(time.Hour)))
		b.gets(due, b.least, b.most)
	}

	b.wait(b.client) // When one of two goes, another consumer seems to be moving them, and gets a new head start.
	due := time.Now().Add(time.Second)
	b.must(b.other.PutAt(b.ctx, nil, 0, due), b.other.PutAt(b.ctx, nil, 0, due))
	settle()
	settleBriefly()
	b.evict(b.ctx, slices.Min(b.below(delayedPath+"/")))
	b.gets(time.Now(), b.least, b.most)
}

// sharesABurst has more items come than there are consumers ahead, so there is no head start.
func (b *bystander) sharesABurst() {
	b.wait(b.client)
	for range b.dead {
		b.put()
	}
	settleBriefly()
	b.gets(b.put(), 0, 0)
	for range b.dead {
		b.must(b.claim().Ack(b.ctx))
	}
}

// missesNothing has items come while the consumer has no watch on them.
func (b *bystander) missesNothing() {
	isWatch := func(op coord.Op) bool { return op.Kind == coord.OpWatch }
	b.wait(around(b.client, false, isWatch, func() { b.put() }))
	b.must(got(b.taking.result())(b).Ack(b.ctx))

	b.wait(b.client)
	b.must(b.Inject(b.ctx, fault.Refuse("b").For(time.Second/4)))
	b.gets(b.put(), 0, 2*time.Second)

	b.wait(b.client)
	b.must(b.Inject(b.ctx, fault.Expire("b")))
	b.gets(b.put(), 0, 2*time.Second)

	b.wait(refusingIf(b.client, isWatch, fmt.Errorf("no such watch: %w", errRefused)))
	b.gets(b.put(), 0, 0)
}

// keepsItsPlace has the consumer look too late for an item. It then waits as quietly as before.
func (b *bystander) keepsItsPlace() {
	b.wait(around(b.client, false, claimsAnItem, func() { b.must(b.claim().Ack(b.ctx)) }))
	b.put()
	time.Sleep(b.most + 4*time.Second)
	require.Len(b, watchesOf(b.clients[1]), 1)
	b.looked.Store(nil)
	b.put()
	b.must(b.claim().Ack(b.ctx))
	b.quiet("after a race that it has lost")
	b.gets(b.put(), b.least, b.most)
}

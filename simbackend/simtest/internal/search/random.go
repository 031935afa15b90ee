package search

import (
	"math/rand/v2"
	"slices"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest/internal/play"
	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// A Dealer draws runs at random.
type Dealer struct {
	base  *run.Shape
	kinds []fault.Kind
	// plain has each kind's variants that come alone and last a set time, and rare the rest.
	plain, rare map[fault.Kind][]int
	// cuts are the variants that keep a client from its leader, joint those of them
	// that come with others, and nudges those that a lease survives.
	cuts, joint, nudges []int
	// slowClocks make any late lease later, so one may come on top of the nudges.
	slowClocks []int
}

// NewDealer returns a dealer of the given kinds of fault. The player must have its baseline.
func NewDealer(p *play.Player, kinds []fault.Kind) *Dealer {
	d := &Dealer{base: p.Baseline, plain: map[fault.Kind][]int{}, rare: map[fault.Kind][]int{}}
	cutting := []fault.Kind{fault.KindPartition, fault.KindRefuse, fault.KindPause, fault.KindDelay, fault.KindFreeze, fault.KindIsolate, fault.KindStallRequests}
	for _, kind := range kinds {
		for _, i := range p.Variants(kind) {
			v := &run.Variants[i]
			switch {
			case v.SlowsClock():
				d.slowClocks = append(d.slowClocks, i)
			case kind == fault.KindLimitTimeout:
				d.nudges = append(d.nudges, i, i) // It cannot strike in every run.
			case v.Companion == fault.KindDelay:
				d.nudges = append(d.nudges, i, i) // It shows only until the second renewal after it.
			case kind == fault.KindDelay && v.Length.IsTolerated():
				d.nudges = append(d.nudges, i, i, i) // It must hit one direction of one renewal.
			case kind == fault.KindDriftClock || kind == fault.KindDropConnection || (kind == fault.KindPause && v.Length.IsTolerated()):
				d.nudges = append(d.nudges, i)
			case v.IsJoint():
				d.joint = append(d.joint, i)
			case slices.Contains(cutting, kind) && (v.Length.IsEdge() || v.Length.Timeouts > 0.5):
				d.cuts = append(d.cuts, i)
			}
			if v.IsJoint() || v.Length.IsEdge() {
				d.rare[kind] = append(d.rare[kind], i)
			} else {
				d.plain[kind] = append(d.plain[kind], i)
			}
		}
		if len(d.plain[kind]) > 0 {
			d.kinds = append(d.kinds, kind)
		}
	}
	return d
}

// Deal draws a run. Each run has its own mix of kinds and its own way of ordering
// events, since a bug that one mix hides another lays bare. depth is that of PCT,
// or zero to let the seed choose a way.
func (d *Dealer) Deal(rng *rand.Rand, depth int) run.Chooser {
	c := &plan{pick: rng.IntN}
	timing := d.base.Leases && d.base.Upkeep > 0 && len(d.cuts) > 0 && rng.IntN(4) == 0
	if timing {
		c.faults = d.againstALease(rng)
	} else if len(d.kinds) > 0 {
		counts := [...]int{0, 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 5, 8}
		c.faults = d.faults(rng, d.mix(rng), counts[rng.IntN(len(counts))])
	}
	if rng.IntN(2) == 0 {
		c.detail = rng.IntN
	}
	c.setting = d.settings(rng, timing || rng.IntN(4) == 0, timing)
	c.preempt = d.preemptions(rng)
	switch way := rng.IntN(8); {
	case depth > 0:
		c.order = byPriority(rng, d.base, depth)
	case way < 2:
		c.order = byPriority(rng, d.base, 1+rng.IntN(4))
	case way < 6 || len(c.faults) == 0:
		oneIn := 1 << rng.IntN(4)
		// A goroutine that was interrupted may have to stay so for many steps.
		leavesPostponed := c.preempt != nil && rng.IntN(2) == 0
		c.order = func(events []run.Event) int {
			if rng.IntN(oneIn) != 0 {
				return 0
			}
			if i := rng.IntN(len(events)); !leavesPostponed || !events[i].Lane.Postponed() {
				return i
			}
			return 0
		}
	}
	return c
}

// Faults draws a run that has so many faults, and no other move.
func (d *Dealer) Faults(rng *rand.Rand, count int) run.Chooser {
	if len(d.kinds) == 0 {
		return &plan{}
	}
	return &plan{faults: d.faults(rng, d.kinds, count)}
}

func (d *Dealer) settings(rng *rand.Rand, servers, timing bool) func(actor, n int) int {
	return func(actor, n int) int {
		switch {
		case actor >= run.MapOrder:
			return rng.IntN(n) * min(rng.IntN(4), 1)
		case !servers || (actor == run.Timeouts && d.base.OwnTimeouts):
			return 0
		case actor == run.Tick && timing:
			return max(rng.IntN(n), rng.IntN(n)) // Expiries are rounded up to a tick, so a long one hides a late lease.
		case actor == run.Tick && rng.IntN(2) == 0:
			return 0
		}
		return rng.IntN(n)
	}
}

// preemptions interrupts goroutines never, at a few points, all the time, or
// whenever they come to one of a few lines. The last gives a line that runs once
// as good a chance as a busy one.
func (d *Dealer) preemptions(rng *rand.Rand) func(site int) bool {
	if d.base.Preemptions == 0 {
		return nil
	}
	points, oneIn := d.base.Preemptions, 0
	switch way := rng.IntN(8); {
	case way < 2:
		return nil
	case way < 4:
		lines := []int{rng.IntN(d.base.Sites), rng.IntN(d.base.Sites), rng.IntN(2 * d.base.Sites)}[:1+rng.IntN(3)]
		return func(site int) bool { return slices.Contains(lines, site) && rng.IntN(4) != 0 }
	case way < 6:
		oneIn = max(points/(1+rng.IntN(4)), 2)
	default:
		oneIn = 2 << rng.IntN(5)
	}
	return func(int) bool { return rng.IntN(oneIn) == 0 }
}

// mix picks a few kinds, and favours those behind most bugs in the field.
func (d *Dealer) mix(rng *rand.Rand) (mix []fault.Kind) {
	for size := 1 + rng.IntN(4); len(mix) < size; {
		kind := d.kinds[rng.IntN(len(d.kinds))]
		common := kind == fault.KindLoseReply || kind == fault.KindPartition || kind == fault.KindDelay ||
			(d.base.Services && (kind == fault.KindCrashClient || kind == fault.KindPause))
		if common || rng.IntN(3) == 0 {
			mix = append(mix, kind)
		}
	}
	return mix
}

// needsRequest reports whether a kind strikes only as a request arrives.
func needsRequest(kind fault.Kind) bool {
	return kind == fault.KindLoseReply || kind == fault.KindLoseRequest
}

func oneOf(rng *rand.Rand, list []int) int { return list[rng.IntN(len(list))] }

func (d *Dealer) points(class run.Class) int {
	switch class {
	case run.IdleFault:
		return d.base.Idles
	case run.UpkeepFault:
		return d.base.Upkeep
	}
	return d.base.Faults
}

func (d *Dealer) faults(rng *rand.Rand, mix []fault.Kind, count int) []plannedFault {
	b, faults := d.base, make([]plannedFault, count)
	// Some bugs need several faults that each outlast something, which independent draws seldom give.
	lasting := rng.IntN(2) == 0
	for i := range faults {
		kind := mix[rng.IntN(len(mix))]
		f := plannedFault{Strike: run.Strike{Variant: oneOf(rng, d.plain[kind]), Client: run.OwnClient}, class: run.Fault}
		for tries := 0; lasting && tries < 4 && run.Variants[f.Variant].Length.Timeouts < 0.5; tries++ {
			f.Variant = oneOf(rng, d.plain[kind])
		}
		if len(d.rare[kind]) > 0 && rng.IntN(6) == 0 {
			f.Variant = oneOf(rng, d.rare[kind])
		}
		switch {
		case !needsRequest(kind) && b.Idles > 0 && (b.Faults == 0 || rng.IntN(4) == 0):
			f.class, f.Phase = run.IdleFault, run.Phase(rng.IntN(int(run.Phases))*rng.IntN(2))
		case b.Upkeep > 0 && rng.IntN(12) == 0:
			f.class = run.UpkeepFault
		}
		if f.class == run.IdleFault || (!needsRequest(kind) && rng.IntN(5) == 0) {
			f.Client = rng.IntN(1 << 16)
		}
		if b.Network && slices.Contains(run.OnLinks, kind) {
			f.Reach = run.Reach(rng.IntN(int(run.Reaches)))
		}
		span := d.points(f.class)
		switch {
		case i > 0 && rng.IntN(2) == 0:
			f.follows, span = true, 1<<rng.IntN(5)
		case rng.IntN(4) == 0:
			span >>= rng.IntN(5) // A long scenario does most of its deciding early.
		}
		f.at = rng.IntN(max(span, 1))
		faults[i] = f
	}
	return faults
}

// againstALease aims at one client that holds a lease: up to two faults that it
// survives but that skew its sense of time, and then one that cuts it off. Each
// strikes at some phase of its renewals. Mistakes in timing show only so.
func (d *Dealer) againstALease(rng *rand.Rand) []plannedFault {
	slow := min(rng.IntN(2), len(d.slowClocks))
	faults := make([]plannedFault, slow+1+min(rng.IntN(2)+rng.IntN(4)/3, len(d.nudges)))
	for i := range faults {
		f := plannedFault{Strike: run.Strike{Client: sameHolder}, class: run.UpkeepFault, follows: i > 0}
		switch {
		case i < slow:
			f.Variant = oneOf(rng, d.slowClocks)
		case i < len(faults)-1:
			f.Variant = oneOf(rng, d.nudges)
		case len(d.joint) > 0 && rng.IntN(3) > 0:
			f.Variant = oneOf(rng, d.joint)
		default:
			f.Variant = oneOf(rng, d.cuts)
		}
		switch v, when := &run.Variants[f.Variant], rng.IntN(4); {
		case i < slow: // Its moment hardly matters.
		case i < len(faults)-1 && v.Length.IsEdge(): // It makes a renewal, or its answer, late.
		case v.Companion == fault.KindPartition || v.Strands || when < 2: // The leader may not have heard of the renewal yet.
			f.justAfter = true
		case when == 2:
			f.class, f.Phase = run.IdleFault, run.Phase(rng.IntN(int(run.Phases)))
		}
		f.at = rng.IntN(2 << rng.IntN(3))
		if i == 0 {
			f.Client, f.at = anyHolder, rng.IntN(max(d.points(f.class)>>rng.IntN(3), 1))
		}
		faults[i] = f
	}
	return faults
}

// byPriority is PCT: the group with the highest priority goes first, and at
// depth-1 random points the one that is going drops to the lowest.
func byPriority(rng *rand.Rand, b *run.Shape, depth int) func([]run.Event) int {
	drops := make([]int, depth-1)
	for i := range drops {
		drops[i] = rng.IntN(b.Orders + 1)
	}
	priorities, step := map[int]int{}, 0
	return func(events []run.Event) int {
		best, highest := 0, 0
		for i := range events {
			priority, known := priorities[events[i].Lane.Group]
			if !known {
				priority = rng.IntN(1 << 30)
				priorities[events[i].Lane.Group] = priority
			}
			if i == 0 || priority > highest {
				best, highest = i, priority
			}
		}
		if slices.Contains(drops, step) {
			priorities[events[best].Lane.Group] = -1 - step
		}
		step++
		return best
	}
}

package model

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/linearizability/internal/search"
)

// A workload makes histories of a correct object.
type workload struct {
	clients, ops int
	values       int     // how many there are to write
	doubt        float64 // the share of writes whose outcome is unknown
	stale        bool
}

// play has each client call, take effect and return in steps of its own.
func play[X any](r *rand.Rand, w workload, draw func(client int) X, apply func(client int, x *X)) []search.Op[X] {
	ops := make([]search.Op[X], 0, w.ops)
	open, applied := make([]*search.Op[X], w.clients), make([]bool, w.clients)
	for now, ended := int64(search.Tick), 0; ended < w.ops; now += search.Tick {
		switch c := r.IntN(w.clients); {
		case open[c] == nil && len(ops) < w.ops:
			ops = append(ops, search.Op[X]{Client: fmt.Sprint(c), Call: now, Role: search.Atomic, Body: draw(c)})
			if open[c], applied[c] = &ops[len(ops)-1], false; r.Float64() < w.doubt {
				open[c].Role, applied[c] = search.Maybe, r.IntN(2) == 0
			}
		case open[c] == nil:
		case !applied[c]:
			apply(c, &open[c].Body)
			applied[c] = true
		default:
			open[c].Return, open[c] = now, nil
			ended++
		}
	}
	return ops
}

func (w workload) register(r *rand.Rand) []search.Op[RegisterOp[int]] {
	values, seen := []int{0}, make([]int, w.clients) // by version; by client
	kinds := [][]RegisterKind{{Get, Set}, {Get, Set, Set, Set}, {Get, CompareAndSet}, {Set, Update}, {Get, Set, CompareAndSet, Update}}[r.IntN(5)]
	return play(r, w, func(c int) RegisterOp[int] {
		n := r.IntN(w.values)
		return RegisterOp[int]{
			Kind: kinds[r.IntN(len(kinds))], Value: n, Version: int64(seen[c]), Stale: w.stale && r.IntN(3) > 0,
			Fn: func(v int) int { return (v + n) % w.values },
		}
	}, func(c int, b *RegisterOp[int]) {
		now := len(values) - 1
		b.Refused = b.Kind == CompareAndSet && b.Version != int64(now)
		switch b.Kind {
		case Get:
			if b.Stale {
				now = max(seen[c], now-r.IntN(4))
			}
			b.Value, b.Version, seen[c] = values[now], int64(now), now
			return
		case Update:
			b.Value = b.Fn(values[now])
		}
		if !b.Refused {
			values = append(values, b.Value)
		}
		seen[c] = len(values) - 1
	})
}

func (w workload) counter(r *rand.Rand) []search.Op[CounterOp] {
	var count int64
	return play(r, w, func(int) CounterOp {
		if w.values > 1 && r.IntN(3) == 0 {
			return CounterOp{Kind: Count, Stale: w.stale}
		}
		return CounterOp{Kind: Add + CounterKind(r.IntN(2)), Delta: 1 + r.Int64N(int64(w.values))}
	}, func(_ int, b *CounterOp) {
		if b.Answer = count + b.Delta; b.Kind == Reserve {
			b.Answer = count + 1
		}
		count += b.Delta
	})
}

func check[S, X any](spec search.Spec[S, X], ops []search.Op[X]) error {
	return search.New(spec, ops, nil).Check(time.Minute)
}

// agree demands one verdict with shortcuts, without them, and from Porcupine,
// which knows no stale reads.
func agree[S comparable, X any](t *testing.T, spec search.Spec[S, X], ops []search.Op[X]) (ok bool) {
	p := search.New(spec, ops, nil)
	if p.Answered() == 0 {
		return true
	}
	quick := p.Check(time.Minute)
	spec.Shortcuts = nil
	require.Equal(t, check(spec, ops), quick, "%+v", ops)
	if slices.ContainsFunc(ops, func(op search.Op[X]) bool { return op.Role == search.Stale }) {
		return quick == nil
	}
	var history []porcupine.Operation
	for i, op := range ops {
		if op.Role == search.Maybe {
			op.Return = math.MaxInt64
		}
		if op.Role != search.Ignored {
			history = append(history, porcupine.Operation{Input: &ops[i], Call: op.Call, Return: op.Return})
		}
	}
	require.Equal(t, quick == nil, porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return spec.Init },
		Step: func(state, input, _ any) (bool, any) {
			op := input.(*search.Op[X])
			if next, _ := spec.Step(state.(S), op); len(next) > 0 {
				return true, next[0]
			}
			return op.Role == search.Maybe, state // One that never happened can also go last.
		},
	}, history), "%+v", ops)
	return quick == nil
}

func TestShortcutsChangeNoVerdict(t *testing.T) {
	r, verdicts := rand.New(rand.NewPCG(1, 1)), map[bool]int{}
	for range 10_000 {
		w := workload{clients: 2 + r.IntN(4), ops: 3 + r.IntN(9), values: []int{2, 4, 1000}[r.IntN(3)], doubt: float64(r.IntN(2)) / 5, stale: r.IntN(2) == 0}
		register := w.register(r)
		for range r.IntN(3) {
			a, b := &register[r.IntN(w.ops)].Body, &register[r.IntN(w.ops)].Body
			if a.Refused = a.Kind == CompareAndSet && r.IntN(2) == 0; r.IntN(2) == 0 {
				a.Value = b.Value
			} else {
				a.Version += r.Int64N(3) - 1
			}
		}
		verdicts[agree(t, Register(register, 0), register)]++
		w.values = 1 + r.IntN(2)
		counter := w.counter(r)
		counter[r.IntN(w.ops)].Body.Answer += r.Int64N(3) - 1
		verdicts[agree(t, Counter(counter, 0), counter)]++
	}
	require.Greater(t, min(verdicts[true], verdicts[false]), 4000)
}

// allocated bounds both the memory and the work of a check, and does not depend on the machine's load.
func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBusyObjectsGetAVerdictCheaply(t *testing.T) {
	const most = 50 << 20
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 2))
		register := workload{clients: 20, ops: 1000, values: 1 << 30, stale: seed%2 == 1}.register(r)
		require.Less(t, allocated(func() { require.NoError(t, check(Register(register, 0), register)) }), uint64(most), seed)
		counter := workload{clients: 50, ops: 50, values: 1, doubt: 0.4}.counter(r)
		require.Less(t, allocated(func() {
			require.NoError(t, check(Counter(counter, 0), counter))
			counter[slices.IndexFunc(counter, func(op search.Op[CounterOp]) bool { return op.Answered() })].Body.Answer = 51
			require.ErrorIs(t, check(Counter(counter, 0), counter), search.ErrIllegal)
		}), uint64(most), seed)
	}
}

func TestAnOldValueInABusyRegisterIsNamed(t *testing.T) {
	for seed := range uint64(10) {
		ops := workload{clients: 20, ops: 1000, values: 1 << 30}.register(rand.New(rand.NewPCG(seed, 3)))
		isGet := func(op search.Op[RegisterOp[int]]) bool { return op.Body.Kind == Get && op.Call > 2000*search.Tick }
		if old := slices.IndexFunc(ops, isGet); old >= 0 {
			ops = append(ops, search.Op[RegisterOp[int]]{Client: "late", Call: 1 << 40, Return: 1<<40 + search.Tick, Role: search.Atomic, Body: ops[old].Body})
			p := search.New(Register(ops, 0), ops, nil)
			require.ErrorIs(t, p.Check(time.Minute), search.ErrIllegal)
			require.Contains(t, p.Explain(time.Minute), "cannot explain: late: get")
		}
	}
}

func TestMemoryIsAboutLinearInTheHistory(t *testing.T) {
	for _, stale := range []bool{false, true} {
		cost := func(n int) float64 {
			ops := workload{clients: 5, ops: n, values: 1 << 30, stale: stale}.register(rand.New(rand.NewPCG(1, 4)))
			return float64(allocated(func() { require.NoError(t, check(Register(ops, 0), ops)) }))
		}
		require.Less(t, cost(30_000)/cost(3000), 13.0)
	}
}

func BenchmarkBusyRegister(b *testing.B) {
	for _, w := range []workload{{values: 1 << 30}, {values: 1 << 30, stale: true}, {values: 5}, {values: 5, stale: true}} {
		b.Run(fmt.Sprintf("values=%d,stale=%v", w.values, w.stale), func(b *testing.B) {
			b.ReportAllocs()
			w.clients, w.ops = 20, 1000
			r := rand.New(rand.NewPCG(1, 5))
			for b.Loop() {
				ops := w.register(r)
				require.NoError(b, check(Register(ops, 0), ops))
			}
		})
	}
}

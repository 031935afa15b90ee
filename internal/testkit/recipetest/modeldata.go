package recipetest

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

// dataModel changes a counter and a typed value, also in ways that must be refused, and deletes both.
func dataModel(ctx context.Context, m *modelRun) {
	const counterPath, valuePath = "/app/data/count", "/app/data/value"
	var (
		counters       []*recipes.Counter
		values         []*recipes.TypedValue[int]
		count, version int64
		value          int
	)
	for _, c := range m.clients {
		counters, values = append(counters, recipes.NewCounter(c, counterPath)), append(values, recipes.ValueOf[int](recipes.NewValue(c, valuePath)))
	}
	observed, stop := follow(ctx, m, values[1].Observe)
	errDeclined := errors.New("declined")
	for i := range 10 {
		counter, v, was := pick(m, counters...), pick(m, values...), value
		switch m.Choose(7) {
		case 0:
			value = i + 1
			m.must(v.Set(ctx, value))
		case 1:
			value += 100
			now, err := v.Update(ctx, func(old int) (int, error) { return old + 100, nil })
			m.must(err, same("the update", now, value))
			require.ErrorIs(m, errOf(v.Update(ctx, func(int) (int, error) { return -1, errDeclined })), errDeclined)
		case 2:
			stale := pick(m, int64(0), 1)
			swapped, err := v.CompareAndSet(ctx, version+stale, -i-1)
			if m.must(err, same("the swap", swapped, stale == 0)); swapped {
				value = -i - 1
			}
		case 3, 4:
			delta := pick[int64](m, 1, -7, math.MaxInt64, math.MinInt64, 0)
			sum, err := counter.Add(ctx, delta)
			if (count+delta > count) != (delta > 0) {
				require.ErrorIs(m, err, recipes.ErrOverflow)
				break
			}
			count += delta
			m.must(err, same("the sum", sum, count))
		case 5:
			m.refused(errOf(counter.Reserve(ctx, 0)), recipes.DeleteAll(ctx, m.clients[0], "/"))
			m.must(m.Preload(map[string][]byte{counterPath: []byte("no number"), valuePath: []byte("0")}))
			require.ErrorIs(m, errOf(counter.Next(ctx)), recipes.ErrMalformed)
			require.ErrorIs(m, errOf(counter.Get(ctx)), recipes.ErrMalformed)
			fallthrough
		default:
			m.must(recipes.DeleteAll(ctx, pick(m, m.clients...), "/app/data"))
			count, value, version, was = 0, 0, 0, 0
		}
		now, err := pick(m, values...).Get(ctx)
		n, countErr := pick(m, counters...).Get(ctx)
		m.must(err, countErr, same("the value", now.Value, value), same("the count", n, count))
		require.True(m, now.Version > version || (now.Version == version && value == was), "the version has gone from %d to %d", version, now.Version)
		if version = now.Version; m.Choose(3) == 2 {
			settle()
			m.must(same("the observed value", observed(), now))
		}
	}
	stop()
	slowObserver(ctx, m)
	require.ErrorIs(m, errOf(counters[0].WithGuard(coord.CheckOp("/gone", coord.AnyVersion)).Add(ctx, 0)), recipes.ErrLeaseLost)
}

// slowObserver has a node come and go, and another change twice, while a cache's observer is busy. It gets the net effect.
func slowObserver(ctx context.Context, m *modelRun) {
	m.must(m.Preload(map[string][]byte{"/tree/stays": nil}))
	cache := recipes.NewCache(m.clients[1], "/tree", recipes.CacheChildren)
	defer m.start(ctx, cache.Run)()
	for changes, err := range cache.Observe(ctx) {
		if m.must(err); changes[0].Type != coord.EventCreated {
			m.must(same("the changes", []any{len(changes), changes[0].Type, string(changes[0].Node.Data)}, []any{1, coord.EventDataChanged, "2"}))
			return
		}
		for i, op := range []coord.Op{coord.CreateOp("/tree/brief", nil), coord.DeleteOp("/tree/brief", coord.AnyVersion)} {
			m.apply(ctx, op, coord.SetOp("/tree/stays", fmt.Append(nil, i+1), coord.AnyVersion))
			settle()
		}
	}
}

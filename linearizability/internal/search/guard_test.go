package search

import (
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCheckReturnsWhenTheModelEndsItsGoroutine(t *testing.T) {
	spec := Spec[int, int]{Step: func(int, *Op[int]) ([]int, string) {
		runtime.Goexit()
		return nil, ""
	}}
	p := New(spec, []Op[int]{{Call: Tick, Return: 2 * Tick, Role: Atomic}}, nil)
	require.ErrorContains(t, p.Check(0), "must not call t.FailNow")
}

func TestCheckStopsAtItsMemoryLimit(t *testing.T) {
	defer func(old uint64) { memoryLimit = old }(memoryLimit)
	memoryLimit = 8 << 20
	// Any 29 of these fit in any order, and the last never does.
	spec := Spec[[]byte, int]{
		Step: func(s []byte, _ *Op[int]) ([][]byte, string) {
			if len(s) == 29 {
				return nil, ""
			}
			return [][]byte{make([]byte, len(s)+1, 1000)}, ""
		},
		Equal: func(a, b []byte) bool { return len(a) == len(b) },
	}
	ops := slices.Repeat([]Op[int]{{Call: Tick, Return: 2 * Tick, Role: Atomic}}, 30)
	err := New(spec, ops, nil).Check(time.Minute)
	require.ErrorIs(t, err, ErrMemory)
	require.ErrorContains(t, err, "memory limit of 8 MiB")
}

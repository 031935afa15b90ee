package zkbackend_test

// A server logs transactions that it cannot read back. These tests show that the
// client stops at the last byte that is safe: the server restarts after what the
// client allows, and does not after one byte more.

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/zkbackend"
)

// reckless lifts the client's limits above the server's.
var reckless = coord.WithMaxRequestSize(2 << 20)

func (t serverCase) on(s *operated, opts ...coord.Option) coord.Coordinator {
	t.Helper()
	return t.opened(zkbackend.Connect(t.ctx, s.ports.Client, append([]coord.Option{long}, opts...)...))
}

// largest returns the first size, counting down, that the client does not refuse.
func (t serverCase) largest(from int, try func(size int) error) int {
	t.Helper()
	require.ErrorIs(t, try(from), coord.ErrTooLarge)
	for size := from - 1; ; size-- {
		if err := try(size); !errors.Is(err, coord.ErrTooLarge) {
			require.NoError(t, err)
			return size
		}
	}
}

func TestEphemeralsStopAtWhatTheServerCanClose(t *testing.T) {
	runServerCase(t, nil, "to the byte", func(t serverCase) {
		s := startStandalone(t.T)
		ops := make([]coord.Op, 3000)
		for i := range ops {
			ops[i] = coord.CreateOp(fmt.Sprintf("/%0999d", i), nil, coord.Ephemeral)
		}
		oneMore := func(c coord.Tree, size int) error {
			_, err := c.Create(t.ctx, "/"+strings.Repeat("x", size-1), nil, coord.Ephemeral)
			return err
		}

		c := t.on(s, coord.WithMaxInFlight(100))
		results := c.Batch(t.ctx, ops...)
		made := slices.IndexFunc(results, func(r coord.Result) bool { return r.Err != nil })
		require.Greater(t, made, 2000)
		for _, r := range results[made:] {
			require.ErrorIs(t, r.Err, coord.ErrTooLarge)
			require.NotErrorIs(t, r.Err, coord.ErrUnknownOutcome)
		}
		last := t.largest(1000, func(size int) error { return oneMore(c, size) })

		require.NoError(t, t.on(s).Delete(t.ctx, ops[0].Path, coord.AnyVersion))
		require.NoError(t, c.Batch(t.ctx, ops[made])[0].Err, "a node that another client has deleted makes room")
		require.NoError(t, c.Close())
		require.NoError(t, s.restart())

		c = t.on(s, reckless, coord.WithMaxInFlight(100))
		for _, r := range c.Batch(t.ctx, ops[:made]...) {
			require.NoError(t, r.Err)
		}
		require.NoError(t, oneMore(c, last+1))
		require.NoError(t, c.Close())
		assert.ErrorContains(t, s.restart(), "Unreasonable length")
	})
}

func TestMultiStopsAtWhatTheServerCanLog(t *testing.T) {
	runServerCase(t, nil, "to the byte", func(t serverCase) {
		s := startStandalone(t.T)
		opts := []coord.Option{coord.WithDigestAuth("billing-application", "secret"), coord.WithDefaultACL(coord.AuthACL(coord.PermAll))}
		c := t.on(s, opts...)
		t.create(c, "/q", nil)
		creates := slices.Repeat([]coord.Op{coord.CreateOp("/q/item-", nil, coord.Sequential)}, 20_000)
		multi := func(c coord.Tree, n, padding int) error {
			others := []coord.Op{
				coord.CheckOp("/q", coord.AnyVersion), coord.CreateOp("/box", nil, coord.Container),
				coord.DeleteOp("/box", 0), coord.SetOp("/q", make([]byte, padding), coord.AnyVersion),
			}
			_, err := c.Multi(t.ctx, append(others, creates[:n]...)...)
			return err
		}
		err := multi(c, len(creates), 0)
		require.ErrorIs(t, err, coord.ErrTooLarge)

		// The refusal says by how much the multi is too large.
		const n = 18_000
		var size, limit int
		_, reason, _ := strings.Cut(multi(c, n, 150_000).Error(), "grow to ")
		_, err = fmt.Sscanf(reason, "%d bytes on the server, whose limit for a transaction is %d", &size, &limit)
		require.NoError(t, err)
		padding := t.largest(150_000-(size-limit)+1, func(size int) error { return multi(c, n, size) })
		require.NoError(t, s.restart())

		require.NoError(t, multi(t.on(s, append(opts, reckless)...), n, padding+1))
		assert.ErrorContains(t, s.restart(), "Unreasonable length")
	})
}

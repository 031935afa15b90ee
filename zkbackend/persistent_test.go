package zkbackend_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/zkbackend/zktest"
)

func TestPersistentWatchOnARealServer(t *testing.T) {
	runServerCase(t, zktest.Start(t), "through a watched read, a reconnect and its removal", func(t serverCase) {
		c := t.client("a", long)
		ctx, cancel := context.WithCancel(t.ctx)
		defer cancel()
		r := c.Batch(ctx, coord.WatchTreeOp("/tree"))[0]
		require.NoError(t, r.Err)
		expect := func(typ coord.EventType, path string) {
			t.Helper()
			require.Equal(t, coord.Event{Type: typ, Path: path}, <-r.Watch)
		}
		t.create(c, "/tree", nil)
		expect(coord.EventCreated, "/tree")

		_, _, children, err := c.ChildrenW(t.ctx, "/tree")
		require.NoError(t, err)
		t.create(c, "/tree/a", nil)
		assert.Equal(t, coord.EventChildrenChanged, (<-children).Type)
		expect(coord.EventCreated, "/tree/a")

		t.inject(fault.DropConnection("a"))
		expect(coord.EventRecheck, "/tree")
		t.create(c, "/tree/a/b", nil)
		expect(coord.EventCreated, "/tree/a/b")

		// The next event has the client remove the watch, after which plain ones work again.
		cancel()
		expect(coord.EventRecheck, "/tree")
		t.create(c, "/tree/c", nil)
		_, _, data, err := c.GetW(t.ctx, "/tree")
		require.NoError(t, err)
		_, err = c.Set(t.ctx, "/tree", nil, coord.AnyVersion)
		require.NoError(t, err)
		assert.Equal(t, coord.EventDataChanged, (<-data).Type)
		assert.Equal(t, 1, c.Stats().Reconnects)
	})
}

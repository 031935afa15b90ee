package driver_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
)

// watch has op answered, and returns its channel and what the server saw.
func (f *fake) watch(ctx context.Context, c *conn, op coord.Op) (<-chan coord.Event, *coord.Op) {
	results := f.start(ctx, op)
	sent := c.answer(coord.Result{})
	return (<-results)[0].Watch, sent
}

func drain(events <-chan coord.Event) (all []string) {
	for synctest.Wait(); len(events) > 0; {
		e := <-events
		all = append(all, e.Type.String()+" "+e.Path)
	}
	return all
}

func TestWatchesOnOnePathDoNotReplaceEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := connect(t, 1)
		tree, _ := f.watch(t.Context(), c, coord.WatchTreeOp("/n"))
		node, sent := f.watch(t.Context(), c, coord.WatchOp("/n"))
		assert.True(t, sent.Recursive)
		children, sent := f.watch(t.Context(), c, coord.ChildrenOp("/n").Watched())
		assert.False(t, sent.Watch)

		c.Notified(coord.Event{Type: coord.EventCreated, Path: "/n/a/b"})
		require.Empty(t, children)
		c.Notified(coord.Event{Type: coord.EventDeleted, Path: "/n/c"})
		c.Notified(coord.Event{Type: coord.EventDataChanged, Path: "/n"})
		c.Notified(coord.Event{Type: coord.EventCreated, Path: "/nn"})
		assert.Equal(t, []string{"created /n/a/b", "deleted /n/c", "data changed /n"}, drain(tree))
		assert.Equal(t, []string{"children changed /n", "data changed /n"}, drain(node))
		assert.Equal(t, []string{"children changed /n"}, drain(children))
	})
}

func TestReadThatCountedOnARefusedWatchIsWoken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := connect(t, 1)
		results := f.start(t.Context(), coord.WatchOp("/n"), coord.GetOp("/n").Watched())
		c.answer(coord.Result{Err: errors.ErrUnsupported})
		c.answer(coord.Result{})
		assert.Equal(t, []string{"recheck /n"}, drain((<-results)[1].Watch))
	})
}

func TestPersistentWatchSaysWhenItMissedEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := connect(t, 1)
		events, _ := f.watch(t.Context(), c, coord.WatchTreeOp("/n"))
		changed := coord.Event{Type: coord.EventDataChanged, Path: "/n/a"}
		for range 100_000 {
			c.Notified(changed)
		}
		slow := drain(events)
		require.Len(t, slow, 1024)
		assert.Equal(t, "recheck /n", slow[1023])

		c.Lost(errReset)
		c = (<-f.dials).accept()
		assert.Equal(t, coord.WatchTreeOp("/n"), *c.answer(coord.Result{}))
		assert.Equal(t, []string{"recheck /n"}, drain(events))
		c.Notified(changed)
		require.NoError(t, f.client.Close())
		assert.Equal(t, []string{"data changed /n/a", "recheck /n"}, drain(events))
		_, open := <-events
		assert.False(t, open)
	})
}

func TestAbandonedPersistentWatchIsRemovedAtItsNextEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := connect(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		events, _ := f.watch(ctx, c, coord.WatchOp("/n"))
		cancel()
		assert.Equal(t, []string{"recheck /n"}, drain(events))
		c.Notified(coord.Event{Type: coord.EventCreated, Path: "/n"})
		assert.Equal(t, coord.Op{Kind: coord.OpWatch, Path: "/n"}, *c.answer(coord.Result{}))
		_, sent := f.watch(t.Context(), c, coord.GetOp("/n").Watched())
		assert.True(t, sent.Watch)
	})
}

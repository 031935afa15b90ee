package compat_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/zkbackend"
	"github.com/paddock/paddock/zkbackend/zktest"
)

func TestReleasesConsumerLosesNothingAndTakesNothingEarly(t *testing.T) {
	ctx, at := t.Context(), zktest.Start(t).DirectAddrs()[0]+"/app"
	program, _ := build(t)
	old := start(t, program, at, "old")
	c, err := zkbackend.Connect(ctx, at)
	require.NoError(t, err)
	defer c.Close()
	q := recipes.NewQueue(c, "/p").WithMaxDeliveries(1)
	failOnce := func(item string) {
		require.NoError(t, q.Put(ctx, []byte(item), 0))
		claim, err := q.Take(ctx)
		require.NoError(t, err)
		require.NoError(t, claim.Release(ctx))
	}
	failOnce("dead")
	failOnce("counted")
	require.NoError(t, q.PutAt(ctx, []byte("early"), 0, time.Now().Add(time.Hour)))
	old.says("counted", "take", "/p", "ack")
	old.blocks("take", "/p", "ack")

	letters, err := q.DeadLetters(ctx)
	require.NoError(t, err)
	require.NoError(t, q.Requeue(ctx, letters[0].ID))
	require.Equal(t, "dead", old.answer())

	due := time.Now().Add(time.Second)
	require.NoError(t, q.PutAt(ctx, []byte("first"), 0, due))
	require.NoError(t, q.PutAt(ctx, []byte("second"), 1, due))
	claim, err := q.Take(ctx) // It moves both.
	require.NoError(t, err)
	require.NoError(t, claim.Ack(ctx))
	old.says("second", "take", "/p", "ack")
	left, err := q.Len(ctx)
	require.NoError(t, err)
	require.Equal(t, 1, left)
}

package recipes_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/recipes"
)

type limits struct{ Rate float64 }

func TestTypedValueGoesOnAfterDataThatDoesNotDecode(t *testing.T) {
	onSim(t, func(t *testing.T, w *world) {
		v := recipes.ValueOf[limits](recipes.NewValue(w.admin, "/v"))
		next, stop := iter.Pull2(v.Observe(w.ctx))
		defer stop()
		observe := func(want limits, wantErr error) {
			now, err, _ := next()
			require.ErrorIs(t, err, wantErr)
			require.Equal(t, want, now.Value)
		}
		observe(limits{}, nil)
		w.write("/v", `{"Rate": "fast"}`)
		observe(limits{}, recipes.ErrMalformed)
		now, err := v.Get(w.ctx)
		require.ErrorContains(t, err, `get value "/v": malformed data: 16 bytes do not decode as recipes_test.limits: json: `)
		require.ErrorIs(t, onlyErr(v.Update(w.ctx, nil)), recipes.ErrMalformed)
		require.True(t, start(w, func(ctx context.Context) (bool, error) { return v.CompareAndSet(ctx, now.Version, limits{2}) }).must())
		observe(limits{2}, nil)
		w.write("/v", "\ufeff{\"Rate\": 3}\r\n")
		observe(limits{3}, nil)

		require.ErrorIs(t, v.Set(w.ctx, limits{math.NaN()}), coord.ErrInvalid)
		require.Equal(t, io.EOF, onlyErr(v.Update(w.ctx, func(limits) (limits, error) { return limits{4}, io.EOF })))
		require.Equal(t, limits{3}, start(w, v.Get).must().Value)
	})
}

func ExampleTypedValue() {
	ctx, c := context.Background(), connect()
	defer c.Close()

	type Config struct{ Regions []string }
	config := recipes.ValueOf[Config](recipes.NewValue(c, "/config"))
	now, err := config.Update(ctx, func(old Config) (Config, error) {
		old.Regions = append(old.Regions, "eu")
		return old, nil
	})
	fmt.Println(now.Regions, err)

	if _, err := c.Set(ctx, "/config", []byte("oops"), coord.AnyVersion); err != nil {
		panic(err)
	}
	_, err = config.Get(ctx)
	fmt.Println(errors.Is(err, recipes.ErrMalformed))
	// Output:
	// [eu] <nil>
	// true
}

func ExampleTypedQueue() {
	ctx, c := context.Background(), connect()
	defer c.Close()
	ctx, stop := context.WithCancel(ctx)
	defer stop()

	type Mail struct{ To string }
	outbox := recipes.QueueOf[Mail](recipes.NewQueue(c, "/outbox"))
	if err := outbox.Put(ctx, Mail{To: "billing"}, 0); err != nil {
		panic(err)
	}
	_ = outbox.Run(ctx, func(_ context.Context, mail Mail, _ *recipes.Claim) error {
		fmt.Println("sending to", mail.To)
		stop() // As a signal handler would.
		return nil
	})
	// Output: sending to billing
}

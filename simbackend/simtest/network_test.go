package simtest_test

import (
	"context"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestScriptedFaultsHoldUpACall(t *testing.T) {
	for _, f := range []fault.Fault{fault.Partition("a").For(3 * time.Second), fault.Delay("a", 3*time.Second)} {
		for _, first := range []bool{true, false} {
			simtest.Run(t, func(s *simtest.Sim) {
				store, h := simtest.NewRemote(s, "store", func(n int) int { return n }), s.Host("a")
				timed := func() time.Duration {
					began := time.Now()
					_, err := store.Call(s.Context(), h, 1)
					require.NoError(s, err)
					return time.Since(began).Round(time.Millisecond)
				}
				if !first {
					assert.Zero(s, timed())
				}
				require.NoError(s, s.Inject(s.Context(), f))
				time.Sleep(time.Second)
				assert.Equal(s, 2*time.Second, timed(), "%v", f)
				assert.Zero(s, timed())
			})
		}
	}
}

func TestScriptedFaultsBreakACall(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		handled := 0
		store, h := simtest.NewRemote(s, "store", func(int) int { handled++; return handled }), s.Host("a")
		for want, f := range []fault.Fault{fault.LoseRequest("a"), fault.LoseReply("a")} {
			require.NoError(s, s.InjectTowards("store", f))
			_, err := store.Call(s.Context(), h, 0)
			require.ErrorIs(s, err, coord.ErrUnknownOutcome)
			require.Equal(s, want, handled)
		}
		_, err := store.Call(s.Context(), h, 0)
		require.NoError(s, err)

		require.NoError(s, s.Inject(s.Context(), fault.CrashClient("store")))
		_, err = store.Call(s.Context(), h, 0)
		require.Error(s, err)
		require.Equal(s, 2, handled)
	})
}

func TestConnectionEndsAsAKernelWouldEndIt(t *testing.T) {
	for how, want := range map[string]error{"close": nil, "exit": nil, "kill": nil, "kill with bytes unread": syscall.ECONNRESET} {
		simtest.Run(t, func(s *simtest.Sim) {
			listener, err := s.Host("sink").Listen("tcp", ":1")
			require.NoError(s, err)
			service := s.Service("a", func(ctx context.Context, h *simtest.Host) {
				c, err := h.Dial(ctx, "tcp", "sink:1")
				require.NoError(s, err)
				_, err = c.Write([]byte("bye"))
				require.NoError(s, err)
				if how == "close" {
					require.NoError(s, c.Close())
				}
				if how != "exit" {
					<-ctx.Done()
				}
			})
			c, err := listener.Accept()
			require.NoError(s, err)
			if want != nil {
				_, err = c.Write([]byte("hello"))
				require.NoError(s, err)
			}
			time.Sleep(time.Second)
			if how != "close" {
				service.Kill()
			}
			got, err := io.ReadAll(c)
			require.ErrorIs(s, err, want, how)
			require.Equal(s, "bye", string(got))

			_, _ = c.Write([]byte("?")) // The answer to this one is a reset.
			time.Sleep(time.Second)
			_, err = c.Write([]byte("?"))
			require.ErrorIs(s, err, syscall.EPIPE, how)
		})
	}
}

package driver_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
)

// stopped is a runtime whose clock can jump while no timer runs, as in the first
// instant after SIGCONT.
type stopped struct{ now atomic.Int64 }

func (r *stopped) Now() time.Duration                 { return time.Duration(r.now.Load()) }
func (r *stopped) NewTimer(bool, func()) driver.Timer { return r }
func (*stopped) Set(time.Duration)                    {}
func (*stopped) Stop()                                {}
func (*stopped) IntN(int) int                         { return 0 }
func (*stopped) Submit(call *driver.Call)             { call.Start() }
func (*stopped) Wake(f func())                        { f() }

func TestAliveReadsTheClock(t *testing.T) {
	for name, ended := range map[string]func(t *testing.T, alive, derived context.Context) bool{
		"Err":   func(_ *testing.T, alive, _ context.Context) bool { return alive.Err() != nil },
		"Cause": func(_ *testing.T, alive, _ context.Context) bool { return context.Cause(alive) != nil },
		"Done": func(_ *testing.T, alive, _ context.Context) bool {
			select {
			case <-alive.Done():
				return true
			default:
				return false
			}
		},
		"a request of another client, under a derived context": func(t *testing.T, _, derived context.Context) bool {
			other, c := connect(t, 1)
			results := other.start(derived, set("/n"))
			return len(c.pending()) == 0 && (<-results)[0].SessionID == 0
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			rt, f := new(stopped), &fake{t: t, servers: []string{"one"}, dials: make(chan *conn, 10)}
			cfg, err := coord.NewConfig()
			require.NoError(t, err)
			client := driver.New(cfg, f, rt)
			defer client.Crash()
			go func() { (<-f.dials).accept() }()
			require.NoError(t, client.Start(t.Context()))
			f.client = client
			_, alive := f.alive()
			derived, cancel := context.WithCancel(alive)
			defer cancel()
			synctest.Wait()

			rt.now.Store(int64(timeout))
			assert.True(t, ended(t, alive, derived), name)
			assert.ErrorIs(t, context.Cause(derived), coord.ErrSessionInDoubt, name)
		})
	}
}

func TestLeaseLeftCountsDownToTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, _ := connect(t, 1)
		wrapped := coord.Intercept(f.client, nil)
		_, ok := coord.LeaseLeft(wrapped)
		require.False(t, ok)

		_, alive := f.alive()
		time.Sleep(time.Second)
		left, ok := coord.LeaseLeft(wrapped)
		require.True(t, ok)
		began := time.Now()
		<-alive.Done()
		assert.Equal(t, left, time.Since(began))
		_, ok = coord.LeaseLeft(wrapped)
		assert.False(t, ok)
	})
}

package simtest_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestEventuallyDoesNotWaitForASlowCheck(t *testing.T) {
	f := find(t, func(s *simtest.Sim) {
		s.Eventually("quick", 5*time.Second, func() error { time.Sleep(time.Minute); return nil })
	})
	assert.Equal(t, `eventually "quick"`, f.Check)
	assert.Contains(t, f.Message, "has not returned")
}

func TestEventuallyWaitsForAServiceThatIsStopping(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) {
		service := s.Service("a", func(ctx context.Context, h *simtest.Host) {
			h.Client()
			<-ctx.Done()
			time.Sleep(15 * time.Second)
		})
		time.Sleep(10 * time.Second)
		s.Eventually("it runs", 30*time.Second, func() error {
			if !service.Running() {
				return errors.New("it does not")
			}
			return nil
		})
		for range 200 {
			time.Sleep(100 * time.Millisecond)
			require.True(s, service.Running())
		}
	}, simtest.WithRuns(30), simtest.WithFaults(fault.KindCrashClient))
}

func TestEventuallyLetsItsLastCheckCrossTheNetwork(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		c := s.Client("a")
		for _, within := range []time.Duration{0, math.MaxInt64} {
			s.Eventually("it answers", within, func() error { return c.Sync(s.Context()) })
		}
	}, simtest.WithEnsemble(simbackend.WithLatency(10*time.Millisecond)))
}

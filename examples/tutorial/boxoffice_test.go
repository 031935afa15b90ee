package tutorial_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/examples/tutorial"
	"github.com/paddock/paddock/examples/tutorial/boxofficetest"
	"github.com/paddock/paddock/simbackend/simtest"
	"github.com/paddock/paddock/zkbackend/zktest"
)

func TestDraftSellsOut(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		boxofficetest.SellsOut(s.Context(), s, s, tutorial.SellDraft)
	})
}

// lastSeat has two desks compete for the one seat that is left.
func lastSeat(sell tutorial.Seller) simtest.Scenario {
	return func(s *simtest.Sim) {
		require.NoError(s, s.Preload(map[string][]byte{"/lock": nil, "/sold/ann": nil}))
		s.Invariant("the hall is not oversold", func() error {
			if sold, _ := s.Node("/sold"); sold.Stat.NumChildren > tutorial.Seats {
				return fmt.Errorf("%d guests for %d seats", sold.Stat.NumChildren, tutorial.Seats)
			}
			return nil
		})
		slowly := func() { time.Sleep(20 * time.Second) }
		for _, guest := range []string{"bob", "cat"} {
			s.Process(guest, func(ctx context.Context, c coord.Coordinator) {
				s.Sometimes("a sale goes through", sell(ctx, c, guest, slowly) == nil)
			})
		}
	}
}

func TestDraftOversells(t *testing.T) {
	failure := simtest.Find(t, lastSeat(tutorial.SellDraft)).Failure
	require.NotNil(t, failure)
	t.Logf("\n%v", failure)
	require.Contains(t, failure.Check, "the hall is not oversold")
}

func TestSellNeverOversells(t *testing.T) {
	simtest.Explore(t, lastSeat(tutorial.Sell), simtest.WithRuns(1000))
}

func TestSellsOutOnZooKeeper(t *testing.T) {
	boxofficetest.SellsOut(t.Context(), t, zktest.Start(t), tutorial.Sell)
}

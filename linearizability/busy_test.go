package linearizability_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/paddock/paddock/coord"
	lin "github.com/paddock/paddock/linearizability"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

func TestFiftyProcessesOnACounterGetAVerdict(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) {
		history := lin.NewCounter(0)
		s.Check(history)
		for i := range 50 {
			name := fmt.Sprint("p", i)
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				_, _ = history.Add(name, 1).End(recipes.NewCounter(c, "/ids").Next(ctx))
			})
		}
	}, simtest.WithRuns(20))
}

func TestTwentyClientsOnARegisterGetAVerdict(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) {
		history := lin.NewRegister("")
		s.Check(history)
		for i := range 20 {
			name := fmt.Sprint("p", i)
			s.Process(name, func(ctx context.Context, c coord.Coordinator) {
				for n := range 50 {
					if word := fmt.Sprint(name, ".", n); (i+n)%3 > 0 {
						write := history.Set(name, word)
						_, err := c.Set(ctx, "/", []byte(word), coord.AnyVersion)
						_ = write.End(err)
						continue
					}
					read := history.GetStale(name)
					data, stat, err := c.Get(ctx, "/")
					_, _, _ = read.End(string(data), stat.Mzxid, err)
				}
			})
		}
	}, simtest.WithFaults(), simtest.WithRuns(5))
}

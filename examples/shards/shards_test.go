package shards

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

var shards = []string{"x", "y"}

// A ledger is what the test knows beyond the store: who took each shard when.
type ledger struct {
	mu       sync.Mutex
	tenure   map[[2]string]int // a worker's latest on a shard, counted from 1
	tenures  int
	latest   map[string]int // of a shard's last report
	reportAt map[string]time.Time
}

// markingDisk tells the ledger when a worker takes a shard.
type markingDisk struct {
	*simtest.Host
	*ledger
}

func (d markingDisk) Save(shard string, data []byte) {
	d.Host.Save(shard, data)
	d.mu.Lock()
	defer d.mu.Unlock()
	if data != nil {
		d.tenures++
		d.tenure[[2]string{d.Name(), shard}] = d.tenures
	}
}

func scenario(mistakes Worker) simtest.Scenario {
	return func(s *simtest.Sim) {
		l := &ledger{tenure: map[[2]string]int{}, latest: map[string]int{}, reportAt: map[string]time.Time{}}
		admin := s.Client("admin")
		require.NoError(s, recipes.NewPartitioner(admin, "/shards").SetShards(s.Context(), shards))
		admin.Close()

		listener, err := s.Host("store").Listen("tcp", ":80")
		require.NoError(s, err)
		store := &Store{Accepted: func(shard, from string) {
			l.mu.Lock()
			defer l.mu.Unlock()
			tenure := l.tenure[[2]string{from, shard}]
			if tenure < l.latest[shard] {
				s.Errorf("%s overwrote the report of its successor on shard %s", from, shard)
			}
			l.latest[shard], l.reportAt[shard] = tenure, time.Now()
		}}
		go func() { _ = http.Serve(listener, store) }()

		for _, name := range []string{"a", "b"} {
			s.Service(name, func(ctx context.Context, h *simtest.Host) {
				w := mistakes
				w.Name, w.Shards, w.Store, w.Disk, w.Log = name, shards, "http://store", markingDisk{h, l}, h.Logger()
				w.HTTP = &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}}
				s.Sometimes("a worker starts on what a killed one left", h.Load("x") != nil || h.Load("y") != nil)
				_ = w.Run(ctx, h.Client()) // It ends with ctx.
			})
		}

		time.Sleep(20 * time.Second)
		healed := time.Now()
		s.Eventually("every shard reports", time.Minute, func() error {
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, shard := range shards {
				if l.reportAt[shard].Before(healed.Add(20 * time.Second)) {
					return fmt.Errorf("shard %s does not", shard)
				}
			}
			return nil
		})
	}
}

func TestBroken(t *testing.T) {
	for want, mistakes := range map[string]Worker{"overwrote": {unfenced: true}, "does not": {trustsDisk: true}} {
		t.Run(want, func(t *testing.T) {
			f := simtest.Find(t, scenario(mistakes)).Failure
			require.NotNil(t, f)
			t.Log("\n", f)
			require.Contains(t, f.Message, want)
			require.Less(t, len(f.Timeline), 40)
		})
	}
}

func TestCorrected(t *testing.T) { simtest.Explore(t, scenario(Worker{}), simtest.WithRuns(200)) }

package recipes_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A deployment runs members of the partitioner at /p as services.
type deployment struct {
	*simtest.Sim
	pods  []*simtest.Service
	grace time.Duration

	mu     sync.Mutex
	latest map[string]podShift // by shard
	starts map[int]int         // by pod
}

type podShift struct {
	pod int
	ctx context.Context
}

func onBothSimulators(t *testing.T, name string, scenario simtest.Scenario) {
	t.Run(name+"/zookeeper", func(t *testing.T) { simtest.Run(t, scenario) })
	t.Run(name+"/store", func(t *testing.T) { simtest.Run(t, scenario, simtest.WithStore()) })
}

func podName(pod, _ int) string { return fmt.Sprint("pod-", pod) }

// deploy starts pods, whose ids go by their number and by how often they have started.
func deploy(s *simtest.Sim, pods, shards int, grace time.Duration, id func(pod, start int) string) *deployment {
	d := &deployment{Sim: s, grace: grace, latest: map[string]podShift{}, starts: map[int]int{}}
	require.NoError(s, recipes.NewPartitioner(s.Client("admin"), "/p").SetShards(s.Context(), numbered(shards)))
	for range pods {
		d.add(id)
	}
	time.Sleep(5 * time.Second)
	return d
}

func (d *deployment) add(id func(pod, start int) string) {
	pod, start := len(d.pods), 0
	d.pods = append(d.pods, d.Service(podName(pod, 0), func(ctx context.Context, h *simtest.Host) {
		d.mu.Lock()
		start++
		name := id(pod, start)
		d.mu.Unlock()
		_ = recipes.NewPartitioner(h.Client(), "/p").WithGrace(d.grace).Run(ctx, name, func(ctx context.Context, shard string, _ *recipes.Lease) error {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.latest[shard] = podShift{pod, ctx}
			d.starts[pod]++
			return nil
		})
	}))
}

// owners returns the pod that works on each shard.
func (d *deployment) owners() map[string]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	owners := map[string]int{}
	for shard, shift := range d.latest {
		if shift.ctx.Err() == nil {
			owners[shard] = shift.pod
		}
	}
	return owners
}

func (d *deployment) loads() []int {
	loads := make([]int, len(d.pods))
	for _, pod := range d.owners() {
		loads[pod]++
	}
	return loads
}

// started returns how many works each pod has started since the last call.
func (d *deployment) started() map[int]int {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer clear(d.starts)
	return maps.Clone(d.starts)
}

// variants has a scenario for each combination of inputs, by name. Drawing those would leave some unplayed.
type variants map[string]simtest.Scenario

// variantsOf returns a variant of a scenario for each input.
func variantsOf[T any](format string, scenario func(*simtest.Sim, T), inputs ...T) variants {
	all := variants{}
	for _, input := range inputs {
		all[fmt.Sprintf(format, input)] = func(s *simtest.Sim) { scenario(s, input) }
	}
	return all
}

func TestExploreDeployments(t *testing.T) {
	for _, each := range []struct {
		name     string
		variants variants
		runs     int // of each variant
	}{
		{"healthy members keep their share beside a crash loop", crashLoops(), 2},
		{"a successor that starts first gets the shards of its id", variantsOf("grace %v", surges, 0, time.Minute), 3},
		{"a member that returns gets its shards back", variantsOf("%d shards", returns, 3, 7, 23), 3},
		{"a restart within the grace period moves nothing", variants{"3 pods": restartsWithinGrace}, 4},
		{"only an older member has a successor", variantsOf("%d pods", noSuccessor, 2, 3), 4},
		{"a member that was too slow to answer gets back in", variants{"3 pods": slowToAnswer}, 4},
		{"a failing shard is retried while the others work on", variants{"1 pod": failingShard}, 6},
	} {
		for _, name := range slices.Sorted(maps.Keys(each.variants)) {
			t.Run(each.name+"/"+name+"/zk", func(t *testing.T) {
				simtest.Explore(t, each.variants[name], simtest.WithFaults(), simtest.WithRuns(each.runs))
			})
			t.Run(each.name+"/"+name+"/store", func(t *testing.T) {
				simtest.Explore(t, each.variants[name], simtest.WithFaults(), simtest.WithRuns(1+each.runs/4), simtest.WithStore())
			})
		}
	}
}

// A restartCycle says how a pod is ended again and again, and how long it is up and down.
type restartCycle struct {
	end               func(*simtest.Service)
	life, down, grace time.Duration
}

// crashLoops pairs each way of naming pods with each cycle.
func crashLoops() variants {
	ids := map[string]func(pod, start int) string{
		"stable ids":    podName,
		"one id":        func(int, int) string { return "worker" },
		"fresh ids":     func(pod, start int) string { return fmt.Sprint(pod, "-", start) },
		"recurring ids": func(pod, start int) string { return fmt.Sprint(pod, "-", start%3) },
	}
	cycles := map[string]restartCycle{
		"short lives":         {(*simtest.Service).Kill, time.Second, time.Second, 0},
		"long lives":          {(*simtest.Service).Kill, 3 * time.Second, time.Second, 0},
		"no pause":            {(*simtest.Service).Kill, 2 * time.Second, 0, 0},
		"a grace period":      {(*simtest.Service).Kill, time.Second, time.Second, time.Minute},
		"expiries in between": {(*simtest.Service).Kill, 3 * time.Second, 15 * time.Second, time.Minute},
		"graceful stops":      {(*simtest.Service).Stop, time.Second, time.Second, time.Minute},
	}
	all := variants{}
	for naming, id := range ids {
		for name, cycle := range cycles {
			all[naming+" and "+name] = func(s *simtest.Sim) { crashLoop(s, id, cycle) }
		}
	}
	return all
}

func crashLoop(s *simtest.Sim, id func(pod, start int) string, loop restartCycle) {
	d := deploy(s, 3, 12, loop.grace, id)
	require.Equal(s, []int{4, 4, 4}, d.loads())
	for range 6 {
		loop.end(d.pods[2])
		time.Sleep(loop.down)
		d.pods[2].Start()
		time.Sleep(loop.life)
		require.GreaterOrEqual(s, slices.Min(d.loads()[:2]), 4)
	}
	time.Sleep(30 * time.Second)
	require.Equal(s, []int{4, 4, 4}, d.loads())
}

func surges(s *simtest.Sim, grace time.Duration) {
	const pods = 5
	id := func(pod, _ int) string { return podName(pod%pods, 0) }
	d := deploy(s, pods, 23, grace, id)
	want := d.owners()
	for _, surge := range [][]int{{0}, {1, 2}, {3, 4}} {
		for range surge {
			d.add(id)
		}
		time.Sleep(3 * time.Second)
		for _, pod := range surge {
			require.Positive(s, d.loads()[pod+pods], "a live member has a share")
			d.pods[pod].Stop()
			time.Sleep(time.Second)
		}
	}
	for shard := range want {
		want[shard] += pods
	}
	require.Equal(s, want, d.owners())
}

func returns(s *simtest.Sim, shards int) {
	d := deploy(s, 6, shards, 0, podName)
	restart := func(stopped, started []int) {
		before := d.owners()
		require.Len(s, before, shards)
		for _, pod := range stopped {
			d.pods[pod].Stop()
			time.Sleep(time.Second)
		}
		for _, pod := range started {
			d.pods[pod].Start()
			time.Sleep(time.Second)
		}
		require.Equal(s, before, d.owners(), "after stopping %v", stopped)
	}
	restart([]int{0, 1}, []int{0, 1})
	restart([]int{0, 1, 2, 3, 4, 5}, []int{3, 0, 5, 1, 4, 2})
	d.pods[5].Stop() // For good.
	time.Sleep(time.Second)
	for pod := range 5 {
		restart([]int{pod}, []int{pod})
	}
}

func restartsWithinGrace(s *simtest.Sim) {
	d := deploy(s, 3, 9, 20*time.Second, podName)
	d.started()
	for pod := range d.pods {
		d.pods[pod].Stop()
		time.Sleep(15 * time.Second)
		d.pods[pod].Start()
		time.Sleep(time.Second)
		require.Equal(s, map[int]int{pod: 3}, d.started())
	}
	d.pods[0].Stop()
	require.NoError(s, recipes.NewPartitioner(s.Client("operator"), "/p").SetShards(s.Context(), numbered(11)))
	time.Sleep(10 * time.Second)
	require.Equal(s, []int{0, 4, 4}, d.loads(), "only the added shards get owners")
	d.pods[1].Stop() // Each leaver has a grace period of its own.
	time.Sleep(9 * time.Second)
	require.Equal(s, []int{0, 0, 4}, d.loads())
	time.Sleep(2 * time.Second)
	require.Equal(s, []int{0, 0, 7}, d.loads())
	time.Sleep(10 * time.Second)
	require.Len(s, d.owners(), 11)
}

// noSuccessor has the younger of two with one id leave, or the older of a fleet of just those two. The grace period holds.
func noSuccessor(s *simtest.Sim, pods int) {
	d := deploy(s, pods-1, 12, 20*time.Second, podName)
	d.add(func(int, int) string { return podName(0, 0) })
	time.Sleep(5 * time.Second)
	d.pods[(pods-2)*2].Stop()
	time.Sleep(15 * time.Second)
	require.Len(s, d.owners(), 12-12/pods)
}

func slowToAnswer(s *simtest.Sim) {
	d := deploy(s, 2, 6, 0, podName)
	require.NoError(s, s.Inject(s.Context(), fault.Partition("pod-1").For(3*time.Second)))
	d.add(podName)
	time.Sleep(20 * time.Second)
	require.Equal(s, []int{2, 2, 2}, d.loads())
}

// failingShard has work fail seven times. The last has lasted for long, so the pause starts over.
func failingShard(s *simtest.Sim) {
	calls := map[string]chan time.Time{"s0000": make(chan time.Time, 9), "s0001": make(chan time.Time, 9)}
	p := recipes.NewPartitioner(s.Client("a"), "/p")
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	require.NoError(s, p.SetShards(ctx, numbered(2)))
	require.ErrorIs(s, p.WithBackoff(time.Second, 8*time.Second).Run(ctx, "a", func(_ context.Context, shard string, _ *recipes.Lease) error {
		if calls[shard] <- time.Now(); shard == "s0000" || len(calls[shard]) == 8 {
			return nil
		} else if len(calls[shard]) == 7 {
			time.Sleep(10 * time.Second)
		}
		return io.EOF
	}), context.DeadlineExceeded)
	require.Len(s, calls["s0000"], 1)
	require.Len(s, calls["s0001"], 8)
	last := <-calls["s0001"]
	for i, pause := range []float64{1, 2, 4, 8, 8, 8, 1} {
		next := <-calls["s0001"]
		require.InDelta(s, 0.75*pause+float64(i/6*10), next.Sub(last).Seconds(), 0.25*pause+0.1)
		last = next
	}
}

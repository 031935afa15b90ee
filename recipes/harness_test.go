package recipes_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/coordtest"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
	"github.com/paddock/paddock/zkbackend/zktest"
)

const (
	tick           = 250 * time.Millisecond
	sessionTimeout = 4 * time.Second
	// patience bounds a whole test, even on a very busy machine.
	patience = 90 * time.Second
)

func TestMain(m *testing.M) {
	// Tests on real servers mostly wait for timeouts. The command line is parsed later, and wins.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	code := m.Run()
	for _, cleanup := range slices.Backward(zooKeeper.cleanups) {
		cleanup()
	}
	if err := goleak.Find(); err != nil && code == 0 {
		zooKeeper.Errorf("%v", err)
	}
	if zooKeeper.failed.Load() {
		code = 1
	}
	os.Exit(code)
}

// zooKeeper is the one real ensemble of this package's tests.
var zooKeeper sharedCluster

// A sharedCluster poses as the test that first asks for it, but lasts until TestMain ends.
type sharedCluster struct {
	testing.TB
	mu       sync.Mutex
	cluster  *zktest.Cluster
	cleanups []func()
	failed   atomic.Bool
}

func (s *sharedCluster) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }

func (s *sharedCluster) Errorf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	s.failed.Store(true)
}

// get skips t if ZooKeeper is not installed.
func (s *sharedCluster) get(t *testing.T) *zktest.Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster == nil {
		s.TB = t
		s.cluster = zktest.Start(s, zktest.WithServers(3), zktest.WithTick(tick))
	}
	return s.cluster
}

// A world is one test's share of a cluster: a namespace and client names of its own.
type world struct {
	t       *testing.T
	ctx     context.Context // ends with the test, or after patience
	cluster coordtest.Cluster
	sim     *simbackend.Ensemble // nil on real servers
	name    string
	admin   coord.Coordinator // a client at which no fault is aimed
}

var worlds atomic.Int64

func newWorld(t *testing.T, cluster coordtest.Cluster) *world {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	w := &world{t: t, ctx: ctx, cluster: cluster, name: "w" + strconv.FormatInt(worlds.Add(1), 10)}
	w.sim, _ = cluster.(*simbackend.Ensemble)
	t.Cleanup(cancel)
	w.admin = w.client("admin", coord.WithSessionTimeout(time.Minute))
	return w
}

// newSimWorld must be called in a synctest bubble.
func newSimWorld(t *testing.T, opts ...simbackend.Option) *world {
	defaults := []simbackend.Option{simbackend.WithTick(tick), simbackend.WithLatency(time.Millisecond)}
	e, err := simbackend.New(append(defaults, opts...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return newWorld(t, e)
}

// onSim runs test on three simulated servers, in virtual time.
func onSim(t *testing.T, test func(t *testing.T, w *world), opts ...simbackend.Option) {
	synctest.Test(t, func(t *testing.T) { test(t, newSimWorld(t, opts...)) })
}

// onZooKeeper runs test on three real servers, in parallel with other tests. So
// it must aim its faults at its own clients only.
func onZooKeeper(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	test(t, newWorld(t, zooKeeper.get(t)))
}

// onBoth runs test as onSim and as onZooKeeper do.
func onBoth(t *testing.T, test func(t *testing.T, w *world)) {
	t.Parallel()
	t.Run("sim", func(t *testing.T) { onSim(t, test) })
	t.Run("zk", func(t *testing.T) { onZooKeeper(t, test) })
}

// onBothAlone is onBoth for a test that breaks servers.
func onBothAlone(t *testing.T, test func(t *testing.T, w *world)) {
	t.Run("sim", func(t *testing.T) { onSim(t, test) })
	t.Run("zk", func(t *testing.T) {
		w := newWorld(t, zooKeeper.get(t))
		defer w.heal()
		test(t, w)
	})
}

// client connects a client that faults can name, and closes it when the test ends.
func (w *world) client(name string, opts ...coord.Option) coord.Coordinator {
	w.t.Helper()
	defaults := []coord.Option{coord.WithName(w.name + name), coord.WithNamespace(w.name), coord.WithSessionTimeout(sessionTimeout)}
	c, err := w.cluster.Connect(w.ctx, append(defaults, opts...)...)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { c.Close() })
	return c
}

// inject takes the names and paths that the world's clients use.
func (w *world) inject(f fault.Fault) {
	w.t.Helper()
	if f.Client != "" && f.Client != fault.AllClients {
		f.Client = w.name + f.Client
	}
	if f.Aim.Path != "" {
		f.Aim.Path = "/" + w.name + f.Aim.Path
	}
	require.NoError(w.t, w.cluster.Inject(w.ctx, f))
}

// heal ends every fault on the cluster, even after the test has run out of time.
func (w *world) heal() {
	if err := w.cluster.Inject(context.Background(), fault.Heal()); err != nil {
		w.t.Errorf("heal: %v", err)
	}
}

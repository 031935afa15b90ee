package simbackend_test

import (
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
)

// A stage is an ensemble in virtual time. Server 3 leads at first.
type stage struct {
	*testing.T
	*simbackend.Ensemble
	began time.Time
}

func onStage(t *testing.T, play func(stage), opts ...simbackend.Option) {
	synctest.Test(t, func(t *testing.T) { play(stage{t, start(t, opts...), time.Now()}) })
}

func (s stage) client(name string, server int, opts ...coord.Option) coord.Coordinator {
	c, err := s.ConnectTo(s.Context(), []int{server}, append(opts, coord.WithName(name))...)
	require.NoError(s, err)
	return c
}

func (s stage) inject(faults ...fault.Fault) {
	for _, f := range faults {
		require.NoError(s, s.Inject(s.Context(), f))
	}
}

func (s stage) create(c coord.Tree, path string, opts ...coord.CreateOption) string {
	path, err := c.Create(s.Context(), path, nil, opts...)
	require.NoError(s, err)
	return path
}

func (s stage) sees(c coord.Tree, path string) bool {
	exists, _, err := c.Exists(s.Context(), path)
	require.NoError(s, err)
	return exists
}

func (s stage) has(path string) bool {
	_, ok := s.Node(path)
	return ok
}

// expiredAt returns when the ephemeral node /e has gone, to the next 10 ms.
func (s stage) expiredAt() time.Duration {
	for s.has("/e") {
		require.Less(s, time.Since(s.began), time.Hour)
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(s.began)
}

func timed(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestTimeoutsAreClampedToTwoAndTwentyTicks(t *testing.T) {
	onStage(t, func(s stage) {
		for asked, granted := range map[time.Duration]time.Duration{
			time.Second: 4 * time.Second, 4321 * time.Millisecond: 4321 * time.Millisecond, time.Hour: 40 * time.Second,
		} {
			session, err := s.client("a", 1, coord.WithSessionTimeout(asked)).Session(s.Context())
			require.NoError(s, err)
			require.Equal(s, granted, session.Timeout())
		}
	})
}

func TestExpiryFallsOnTheNextTick(t *testing.T) {
	for lastContact, want := range map[time.Duration]time.Duration{
		0: 12 * time.Second, 1990 * time.Millisecond: 12 * time.Second, 2 * time.Second: 14 * time.Second,
	} {
		onStage(t, func(s stage) {
			time.Sleep(lastContact)
			s.create(s.client("a", 3, coord.WithSessionTimeout(10*time.Second)), "/e", coord.Ephemeral)
			s.inject(fault.CrashClient("a"))
			require.Equal(s, want, s.expiredAt())
		})
	}
}

func TestANewLeaderGrantsAFullTimeout(t *testing.T) {
	onStage(t, func(s stage) {
		s.create(s.client("a", 1, coord.WithSessionTimeout(10*time.Second)), "/e", coord.Ephemeral)
		s.inject(fault.CrashClient("a"))
		time.Sleep(9 * time.Second)
		s.inject(fault.CrashServer(fault.Leader))
		require.Equal(s, 20*time.Second, s.expiredAt())
	})
}

func TestAnElectionTakesTimeAndDropsEveryClient(t *testing.T) {
	onStage(t, func(s stage) {
		clients := []coord.Coordinator{s.client("a", 1), s.client("b", 2)}
		s.inject(fault.CrashServer(fault.Leader))
		require.Zero(s, s.ServerOf("a")+s.ServerOf("b"))
		require.Equal(s, 3*time.Second, timed(func() { _, _ = s.Leader(s.Context()) }))
		for _, c := range clients {
			require.True(s, s.sees(c, "/"))
			require.Equal(s, coord.Stats{Reconnects: 1}, c.Stats())
		}
	}, simbackend.WithElectionTime(3*time.Second))
}

func TestFiveServersOutliveTwoCrashesAndNotThree(t *testing.T) {
	onStage(t, func(s stage) {
		c := s.client("a", 1, coord.WithSessionTimeout(time.Minute))
		s.inject(fault.CrashServer(5), fault.CrashServer(4))
		s.create(c, "/two")
		s.inject(fault.CrashServer(3).For(20 * time.Second))
		time.Sleep(2 * time.Second)
		require.Zero(s, s.ServerOf("a"))
		require.Greater(s, timed(func() { s.create(c, "/three") }), 18*time.Second)
	}, simbackend.WithServers(5))
}

func TestAWriteInFlightSurvivesACrashOrNot(t *testing.T) {
	survived := map[bool]bool{}
	for seed := range uint64(16) {
		onStage(t, func(s stage) {
			c := s.client("a", 1)
			s.inject(fault.CrashServer(fault.Leader).At(coord.OpCreate, "/n", 1))
			_, err := c.Create(s.Context(), "/n", nil)
			require.ErrorIs(s, err, coord.ErrUnknownOutcome)
			survived[s.sees(c, "/n")] = true
		}, simbackend.WithSeed(seed))
	}
	require.Len(t, survived, 2)
}

func TestAServerThatIsBehindRefusesAClient(t *testing.T) {
	onStage(t, func(s stage) {
		c, err := s.ConnectTo(s.Context(), []int{1, 2}, coord.WithName("a"), coord.WithSessionTimeout(time.Minute))
		require.NoError(s, err)
		first := s.ServerOf("a")
		s.inject(fault.Lag(3-first, 5*time.Second))
		s.create(c, "/n")
		s.inject(fault.CrashServer(first))
		time.Sleep(4 * time.Second)
		require.Zero(s, s.ServerOf("a"))
		require.True(s, s.sees(c, "/n"))
		require.Equal(s, 3-first, s.ServerOf("a"))
	})
}

func TestAClientPicksAnyServer(t *testing.T) {
	onStage(t, func(s stage) {
		picked := map[int]bool{}
		for range 30 {
			c, err := s.Connect(s.Context(), coord.WithName("a"))
			require.NoError(s, err)
			picked[s.ServerOf("a")] = true
			require.NoError(s, c.Close())
		}
		require.Equal(s, map[int]bool{1: true, 2: true, 3: true}, picked)
	})
}

func TestAFloodDelaysOthersUpToTheLimit(t *testing.T) {
	delay := func(window int, opts ...simbackend.Option) (d time.Duration) {
		onStage(t, func(s stage) {
			flooder, other := s.client("flooder", 1, coord.WithMaxInFlight(window)), s.client("other", 1)
			time.Sleep(time.Second)
			go flooder.Batch(s.Context(), slices.Repeat([]coord.Op{coord.GetOp("/")}, 2000)...)
			synctest.Wait()
			d = timed(func() { s.sees(other, "/") })
		}, append(opts, simbackend.WithServiceTime(time.Millisecond))...)
		return d
	}
	require.InDelta(t, 10, delay(10).Milliseconds(), 2)
	require.InDelta(t, 1000, delay(2000).Milliseconds(), 2)
	require.InDelta(t, 100, delay(2000, simbackend.WithOutstandingLimit(100)).Milliseconds(), 2)
}

func TestAnOversizeRequestCostsTheConnectionAndNotTheSession(t *testing.T) {
	onStage(t, func(s stage) {
		c := s.client("a", 1)
		_, err := c.Create(s.Context(), "/n", make([]byte, 1000))
		require.ErrorIs(s, err, coord.ErrUnknownOutcome)
		require.False(s, s.sees(c, "/n"))
		require.Equal(s, coord.Stats{Reconnects: 1}, c.Stats())
	}, simbackend.WithMaxRequestSize(1000))
}

func TestPreloadAndInspect(t *testing.T) {
	onStage(t, func(s stage) {
		require.NoError(s, s.Preload(map[string][]byte{"/a/b": []byte("deep"), "/c": nil}))
		c := s.client("a", 2)
		data, _, _, err := c.GetW(s.Context(), "/a/b")
		require.NoError(s, err)
		require.Equal(s, "deep", string(data))
		_, _, _, err = c.ChildrenW(s.Context(), "/a")
		require.NoError(s, err)
		session, err := c.Session(s.Context())
		require.NoError(s, err)

		var paths []string
		for _, n := range s.Nodes() {
			paths = append(paths, n.Path)
		}
		require.Equal(s, []string{"/a", "/a/b", "/c"}, paths)
		require.Equal(s, []simbackend.Session{{ID: session.ID(), Client: "a", Server: 2, Timeout: session.Timeout()}}, s.Sessions())
		require.Equal(s, []simbackend.Watch{
			{Path: "/a", Children: true, Client: "a", SessionID: session.ID()}, {Path: "/a/b", Client: "a", SessionID: session.ID()},
		}, s.Watches())
	})
}

func TestCountersAndVersionsAtOverflow(t *testing.T) {
	onStage(t, func(s stage) {
		c := s.client("a", 1)
		s.create(c, "/p")
		require.NoError(s, s.PresetCounter("/p", math.MaxInt32-1))
		require.Equal(s, "/p/a2147483646", s.create(c, "/p/a", coord.Sequential))
		require.Equal(s, "/p/a2147483647", s.create(c, "/p/a", coord.Sequential))
		require.Equal(s, "/p/b2147483647", s.create(c, "/p/b", coord.Sequential))
		_, err := c.Create(s.Context(), "/p/a", nil, coord.Sequential)
		require.ErrorIs(s, err, coord.ErrNodeExists)

		require.NoError(s, s.PresetVersion("/p", math.MaxInt32))
		stat, err := c.Set(s.Context(), "/p", nil, math.MaxInt32)
		require.NoError(s, err)
		require.EqualValues(s, math.MinInt32, stat.Version)
	})
}

func TestASASLIdentityCountsInAccessLists(t *testing.T) {
	onStage(t, func(s stage) {
		ann := s.client("ann", 1, coord.WithSASL(coord.DigestMD5("ann", "any")))
		s.create(ann, "/hers", coord.NodeACL(coord.AuthACL(coord.PermAll)))
		s.create(ann, "/his", coord.NodeACL(coord.SASLACL(coord.PermAll, "bob/host@REALM")))
		n, _ := s.Node("/hers")
		require.Equal(s, []coord.ACL{coord.SASLACL(coord.PermAll, "ann")}, n.ACL)
		_, _, err := ann.Get(s.Context(), "/hers")
		require.NoError(s, err)
		_, _, err = ann.Get(s.Context(), "/his")
		require.ErrorIs(s, err, coord.ErrNoAuth)
		_, _, err = s.client("other", 1, coord.WithDigestAuth("ann", "any")).Get(s.Context(), "/hers")
		require.ErrorIs(s, err, coord.ErrNoAuth)
	})
}

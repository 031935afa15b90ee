package simtest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A journal is what the services of a test have done.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, strings.TrimSpace(fmt.Sprintln(line...)))
}

func (j *journal) take() (lines []string) {
	time.Sleep(time.Second)
	j.mu.Lock()
	defer j.mu.Unlock()
	lines, j.lines = j.lines, nil
	return lines
}

func TestLifeCycleOfAService(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		var j journal
		v := s.Service("a", func(ctx context.Context, h *simtest.Host) {
			defer j.add("deferred")
			j.add("started after", len(h.Load("starts")))
			h.Save("starts", append(h.Load("starts"), 1))
			_, _ = h.Client().Create(ctx, "/e-", nil, coord.Ephemeral|coord.Sequential)
			go func() {
				for sleep(ctx, 10*time.Second); ctx.Err() == nil; sleep(ctx, 10*time.Second) {
					h.Save("alive", []byte(time.Now().String()))
				}
			}()
			<-ctx.Done()
			j.add("tidied up")
		})
		assert.Equal(s, []string{"started after 0"}, j.take())

		v.Kill()
		assert.False(s, v.Running())
		assert.Empty(s, j.take())
		assert.Len(s, s.Nodes(), 1, "its session outlives it")
		time.Sleep(time.Minute)
		assert.Empty(s, s.Nodes())
		assert.Empty(s, j.take())

		v.Start()
		assert.Equal(s, []string{"started after 1"}, j.take())
		assert.Nil(s, s.Host("a").Load("alive"), "the dead write nothing")
		v.Stop()
		assert.Empty(s, s.Sessions(), "it closes its session as it exits")
		assert.Equal(s, []string{"tidied up", "deferred"}, j.take())
		s.Eventually("it stays stopped", time.Second, func() error { return nil })
		assert.False(s, v.Running())
	})
}

func TestAfterAPauseCodeRunsBeforeTheTimerThatEndsItsLease(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		var j journal
		v := s.Service("a", func(ctx context.Context, h *simtest.Host) {
			lease, err := recipes.NewMutex(h.Client(), "/lock").Lock(ctx)
			require.NoError(s, err)
			derived, cancel := context.WithCancel(lease.Context())
			defer cancel()
			time.Sleep(2 * time.Second)
			h.Save("step", nil)
			j.add(derived.Err(), lease.Context().Err(), derived.Err())
		})
		time.Sleep(time.Second)
		v.Pause(time.Minute)
		time.Sleep(50 * time.Second)
		assert.Empty(s, j.take())
		time.Sleep(10 * time.Second)
		assert.Equal(s, []string{"<nil> context canceled context canceled"}, j.take())
	})
}

func TestSearchKillsAndRestartsAService(t *testing.T) {
	scenario := func(recovers bool) simtest.Scenario {
		return func(s *simtest.Sim) {
			s.Service("a", func(ctx context.Context, h *simtest.Host) {
				dirty := h.Load("busy") != nil
				s.Sometimes("it starts dirty", dirty)
				if dirty && !recovers {
					return
				}
				h.Save("busy", []byte{1})
				defer h.Save("busy", nil)
				for ; ctx.Err() == nil; sleep(ctx, time.Second) {
					_, _ = h.Client().Create(ctx, "/up", nil, coord.Ephemeral)
				}
			})
			time.Sleep(5 * time.Second)
			s.Eventually("it is up", time.Minute, func() error {
				if n, ok := s.Node("/up"); !ok || time.Since(n.Stat.Ctime) < 20*time.Second {
					return errors.New("not for long")
				}
				return nil
			})
		}
	}
	simtest.Explore(t, scenario(true), simtest.WithRuns(100))
	f := find(t, scenario(false))
	assert.Equal(t, `eventually "it is up"`, f.Check)
	assert.Equal(t, 1, f.Faults)
}

// echo starts an HTTP server, and returns a function that has a client post to it.
func echo(s *simtest.Sim, j *journal) (server *simtest.Service, post func(string) error) {
	server = s.Service("server", func(ctx context.Context, h *simtest.Host) {
		l, err := h.Listen("tcp", ":80")
		require.NoError(s, err)
		srv := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			j.add(string(body))
			_, _ = w.Write(body)
		})}
		go func() { _ = srv.Serve(l) }()
		<-ctx.Done()
		_ = srv.Close()
	})
	client := &http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{DialContext: s.Host("client").Dial}}
	time.Sleep(time.Millisecond)
	return server, func(text string) error {
		reply, err := client.Post("http://server/", "text/plain", strings.NewReader(text))
		if err != nil {
			return err
		}
		defer func() { _ = reply.Body.Close() }()
		body, err := io.ReadAll(reply.Body)
		if err == nil {
			assert.Equal(s, text, string(body))
		}
		return err
	}
}

func TestFaultsReachHTTP(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		var j journal
		server, post := echo(s, &j)
		zk, ctx := s.Host("client").Client(), s.Context()
		require.NoError(s, post(strings.Repeat("long", 100_000)))
		j.take()

		require.NoError(s, s.InjectTowards("server", fault.Partition("client").For(10*time.Second)))
		require.NoError(s, zk.Sync(ctx))
		require.ErrorIs(s, post("late"), context.DeadlineExceeded)
		assert.Empty(s, j.take())
		time.Sleep(10 * time.Second)
		assert.Equal(s, []string{"late"}, j.take())

		require.NoError(s, s.InjectTowards(simtest.Servers, fault.Partition("client").For(time.Second)))
		began := time.Now()
		require.NoError(s, post("apart"))
		require.NoError(s, s.Inject(ctx, fault.Delay("server", 2*time.Second)))
		require.NoError(s, post("delayed"))
		assert.Equal(s, 2*time.Second, time.Since(began).Round(time.Millisecond))

		server.Pause(5 * time.Second)
		require.ErrorIs(s, post("paused"), context.DeadlineExceeded)
		time.Sleep(5 * time.Second)
		require.NoError(s, s.Inject(ctx, fault.Refuse("client").For(time.Second)))
		require.Error(s, post("refused"))
		assert.Equal(s, []string{"apart", "delayed", "paused"}, j.take())

		server.Kill()
		time.Sleep(time.Second)
		require.ErrorIs(s, post("killed"), syscall.ECONNREFUSED)
		server.Start()
		time.Sleep(time.Second)
		require.NoError(s, post("back"))
	})
}

func TestHTTPIsRepeatableUnderASearch(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) {
		_, post := echo(s, new(journal))
		for i := range 3 {
			s.Sometimes("a post fails", post(fmt.Sprint(i)) != nil)
			time.Sleep(time.Second)
		}
		s.Eventually("it answers", 10*time.Second, func() error { return post("last") })
	}, simtest.WithRuns(200))
}

func TestBadAddressesAreNamed(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		h := s.Host("a")
		l, err := h.Listen("tcp", "localhost:0")
		require.NoError(s, err)
		_, err = h.Listen("tcp", l.Addr().String())
		require.ErrorIs(s, err, syscall.EADDRINUSE)
		for address, want := range map[string]string{"b:80": "no process has that name", "a": "missing port", "a:x": "invalid port", "a:81": "refused"} {
			_, err = h.Dial(s.Context(), "tcp", address)
			require.ErrorContains(s, err, want)
		}
		require.ErrorIs(s, s.InjectTowards("b", fault.Partition("a")), coord.ErrInvalid)
		require.ErrorIs(s, s.InjectTowards("a", fault.Pause("a")), coord.ErrInvalid)
	})
}

func TestRemoteCallCanArriveLateOrLoseItsReply(t *testing.T) {
	assert.Equal(t, []string{"answered", "late", "never", "reply lost"}, outcomesOf(t, func(s *simtest.Sim, saw func(any)) {
		var handled atomic.Bool
		store := simtest.NewRemote(s, "store", func(n int) int { handled.Store(true); return n + 1 })
		s.Go("caller", func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			n, err := store.Call(ctx, s.Host("a"), 1)
			if err == nil {
				require.Equal(s, 2, n)
				saw("answered")
				return
			}
			require.ErrorIs(s, err, coord.ErrUnknownOutcome)
			before := handled.Load()
			time.Sleep(2 * time.Minute)
			saw(map[[2]bool]string{{true, true}: "reply lost", {false, true}: "late", {false, false}: "never"}[[2]bool{before, handled.Load()}])
		})
	}, simtest.WithRuns(200)))
}

func TestServiceStartsOnAPreparedDiskAndOutlivesNoPause(t *testing.T) {
	simtest.Run(t, func(s *simtest.Sim) {
		var j journal
		s.Host("a").Save("key", []byte("value"))
		service := s.Service("a", func(ctx context.Context, h *simtest.Host) {
			h.Client()
			j.add(string(h.Load("key")))
			<-ctx.Done()
		})
		require.Equal(s, []string{"value"}, j.take())
		service.Pause(time.Hour)
		service.Kill()
		service.Start()
		require.Equal(s, []string{"value"}, j.take())
	})
}

func TestTaskOfAServiceStopsWithIt(t *testing.T) {
	simtest.Explore(t, func(s *simtest.Sim) {
		s.Service("a", func(context.Context, *simtest.Host) {
			stopped := make(chan struct{})
			s.Go("helper", func(ctx context.Context) { <-ctx.Done(); close(stopped) })
			<-stopped
		})
		time.Sleep(time.Second)
		s.Wait()
		s.Stop()
	}, simtest.WithRuns(30), simtest.WithFaults(fault.KindPause))
}

package simbackend_test

import (
	"context"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A puppet is the session of a dead client, whose keys a scenario works by hand.
type puppet struct {
	*simtest.Sim
	id string
	// lapsed is when its sign last went, or zero while it shows.
	lapsed time.Time
}

// puppetWait is how long a client waits for a puppet, whose timeout is 4 s, and puppetJitter how much longer it may.
const puppetWait, puppetJitter = 3360 * time.Millisecond, 64 * time.Millisecond

func newPuppet(s *simtest.Sim, path string) *puppet {
	id := succeed(s, s.Client(path, coord.WithSessionTimeout(4*time.Second)), coord.CreateOp(path, nil, coord.Ephemeral))[0].SessionID
	inject(s, fault.CrashClient(path))
	p := &puppet{Sim: s, id: strconv.FormatInt(id, 36)}
	p.show()
	return p
}

func (p *puppet) record() kvstore.Write {
	return kvstore.Write{Key: "s/" + p.id, Value: varints("", 3200)}
}

func (p *puppet) show() {
	edit(p.Sim, kvstore.Write{Key: "l/" + p.id}, p.record())
	p.lapsed = time.Time{}
}

func (p *puppet) lapse() {
	edit(p.Sim, kvstore.Write{Key: "l/" + p.id, Delete: true})
	p.lapsed = time.Now()
}

// flickeringSign has a session's sign lapse and come back while another client connects, is away, or waits for an answer.
// That client knows whether the session is expiring, sweeps in its place only then, and ends it after one whole wait.
func flickeringSign(s *simtest.Sim) {
	p, probe := newPuppet(s, "/e"), probeStore(s, "a")
	const slow, settled = 20 * time.Millisecond, 400 * time.Millisecond
	delays := []time.Duration{slow, oneOf(s, slow, 0, 2*slow), oneOf(s, slow, 0, 2*slow)} // Answers cross.
	probe.delayAnswers(func(*kvstore.Txn) time.Duration { return delays[len(probe.txns)%len(delays)] })
	flicker := func() {
		for range s.Choose(3) {
			if time.Sleep(time.Duration(s.Choose(5))*slow + slow/4); p.lapsed.IsZero() {
				p.lapse()
			} else {
				p.show()
			}
		}
	}
	if s.Choose(2) == 1 {
		p.lapse()
	}
	s.Go("the puppet", func(context.Context) { flicker() })
	c := s.Client("a")
	s.Wait()
	for range 3 {
		time.Sleep(settled)
		require.Equal(s, !p.lapsed.IsZero(), succeed(s, c, coord.GetOp("/e"))[0].Expiring)
		inject(s, oneOf(s, fault.Heal(), fault.DropConnection("a"), fault.Refuse("a").For(100*time.Millisecond)))
		flicker()
	}
	if p.lapsed.IsZero() {
		time.Sleep(settled)
		succeed(s, c, coord.CreateOp("/ttl", nil, coord.TTL(time.Millisecond)))
		time.Sleep(6 * time.Second)
		require.Len(s, s.Nodes(), 2, "the lowest session with a sign is to sweep, and no other")
		require.False(s, succeed(s, c, coord.GetOp("/e"))[0].Expiring)
		p.lapse()
	}
	time.Sleep(time.Until(p.lapsed.Add(puppetWait - time.Millisecond)))
	_, exists := s.Node("/e")
	require.True(s, exists)
	time.Sleep(puppetJitter + settled)
	_, exists = s.Node("/e")
	require.False(s, exists)
	succeed(s, c, coord.CreateOp("/later", nil, coord.TTL(time.Millisecond)))
	time.Sleep(5*time.Second + settled)
	require.Empty(s, s.Nodes())
}

// lapsedSessions has sessions lapse in unusual circumstances.
func lapsedSessions(s *simtest.Sim, k *caseCounter) {
	p, probe := newPuppet(s, "/e"), probeStore(s, "a")
	c := s.Client("a")
	lasts := func(d time.Duration) {
		time.Sleep(d - time.Millisecond)
		require.Len(s, s.Nodes(), 1)
		time.Sleep(puppetJitter + 2*time.Millisecond)
		require.Empty(s, s.Nodes())
		require.LessOrEqual(s, probe.count(func() { time.Sleep(5 * time.Second) }), 3, "renewals and a sweep")
	}
	switch k.choose(8) {
	case 0: // Many lapse at once.
		var records []kvstore.Write
		for id := range 70 {
			key := strconv.FormatInt(int64(id+1), 36)
			records = append(records, kvstore.Write{Key: "s/" + key, Value: p.record().Value}, kvstore.Write{Key: "l/" + key})
		}
		edit(s, records...)
		edit(s, kvstore.Write{Key: "l/0", End: "l/j", Delete: true})
		p.lapse()
		lasts(puppetWait)
		require.Equal(s, 1, probe.dials)
	case 1: // Its record was not written by Paddock, so nobody knows how long to wait.
		edit(s, kvstore.Write{Key: p.record().Key})
		p.lapse()
		time.Sleep(5 * time.Second)
		require.Len(s, s.Nodes(), 1)
	case 2: // A standby takes over, which may have missed the sign's return. Every session of the old history ends.
		p.lapse()
		time.Sleep(2 * time.Second)
		probe.history++
		inject(s, fault.DropConnection("a"))
		lasts(puppetWait)
		require.Equal(s, 1, c.Stats().Expiries)
	case 3: // A new client's first answer already says that it is expiring.
		p.lapse()
		require.True(s, succeed(s, s.Client("b"), coord.GetOp("/e"))[0].Expiring)
	case 4: // It comes back, and nobody tries to end it.
		p.lapse()
		time.Sleep(time.Second)
		p.show()
		time.Sleep(puppetWait - time.Second - time.Millisecond)
		require.Zero(s, probe.count(func() { time.Sleep(2 * puppetJitter) }))
	case 5: // The store is overloaded for a while. The client pauses between its tries.
		p.lapse()
		time.Sleep(puppetWait - time.Millisecond)
		inject(s, fault.Throttle("a").For(time.Second))
		require.Less(s, probe.count(func() { time.Sleep(1200 * time.Millisecond) }), 30)
		require.Empty(s, s.Nodes())
	case 6: // The read that follows the lapse is from before it, or is refused.
		behind, refusal := int64(1), eachOf(k, nil, coord.ErrNoAuth)
		time.Sleep(time.Millisecond)
		onRequest(s, func(*ensemble.World, *kvstore.Txn) (by int64, err error) {
			by, err, behind, refusal = behind, refusal, 0, nil
			return by, err
		})
		p.lapse()
		lasts(puppetWait)
	default: // The client sweeps as soon as the other's sign has lapsed.
		succeed(s, c, coord.CreateOp("/ttl", nil, coord.TTL(time.Millisecond)))
		time.Sleep(4 * time.Second)
		p.lapse()
		time.Sleep(time.Second + time.Millisecond)
		require.Len(s, s.Nodes(), 1)
	}
}

// overtakenAnswers has a sign change while an answer that shows it is on its way. The client goes by the change.
func overtakenAnswers(s *simtest.Sim, k *caseCounter) {
	p, probe := newPuppet(s, "/e"), probeStore(s, "a")
	c := s.Client("a")
	succeed(s, c, coord.CreateOp("/ttl", nil, coord.TTL(time.Millisecond)))
	probe.delayAnswers(func(*kvstore.Txn) time.Duration { return 100 * time.Millisecond })
	if k.choose(2) == 0 {
		p.lapse()
		time.Sleep(time.Millisecond)
		probe.intercept = nil
		p.show()
		time.Sleep(time.Second)
		require.False(s, succeed(s, c, coord.GetOp("/e"))[0].Expiring)
		return
	}
	edit(s, kvstore.Write{Key: p.record().Key, Value: varints("", 30_000)})
	inject(s, fault.DropConnection("a"))
	time.Sleep(150 * time.Millisecond)
	p.lapse()
	time.Sleep(6 * time.Second)
	require.Len(s, s.Nodes(), 1, "it does not sweep in the other's place")
}

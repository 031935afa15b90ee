package driver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/paddock/paddock/coord"
)

const never = time.Duration(math.MaxInt64)

// tree hides the embedded Handler field from users of the types that embed it.
type tree = coord.Handler

// A Client is a [coord.Coordinator] over a [Backend].
//
// Deprecated: Only Paddock's simulator needs it. Use what [Connect] returns.
type Client struct {
	tree
	cfg            coord.Config
	backend        Backend
	rt             Runtime
	log            *slog.Logger
	relay          logRelay
	identitiesSize int
	closeBackend   sync.Once

	// mu guards the rest, and is never held while waiting.
	mu       sync.Mutex
	link     *Link    // nil between attempts
	session  *session // nil between sessions
	dialer   dialer
	window   window
	watches  watchTable
	waiters  []*Call // for a session, for its confirmation, or for the end of Close
	closing  *closing
	state    *stateNode
	stats    coord.Stats
	zxid     int64 // the latest write that a server has shown
	timer    Timer
	timerAt  time.Duration
	leaseEnd Timer
}

// Connect returns a client that runs in real time, once it has a session. For
// test clusters it has a method Crash(), which stops it at once and leaves its
// session to time out.
func Connect(ctx context.Context, cfg coord.Config, backend Backend) (coord.Coordinator, error) {
	c := New(cfg, backend, newRealTime())
	if err := c.Start(ctx); err != nil {
		return nil, err
	}
	return c, nil
}

// New returns a client that runs on rt. Call Start before any method of
// [coord.Coordinator]. cfg must come from [coord.NewConfig].
//
// Deprecated: Only Paddock's simulator needs it. Use [Connect].
func New(cfg coord.Config, backend Backend, rt Runtime) *Client {
	c := &Client{cfg: cfg, backend: backend, rt: rt, log: cfg.Logger, timerAt: never, state: newStateNode()}
	if cfg.Name != "" && c.log.Enabled(context.Background(), slog.LevelWarn) {
		c.log = c.log.With("client", cfg.Name)
	}
	if _, direct := c.log.Handler().(directHandler); !direct {
		c.relay.Handler = c.log.Handler()
		c.log = slog.New(&c.relay)
	}
	c.tree = func(ctx context.Context, ops ...coord.Op) []coord.Result { return c.request(ctx, nil, ops) }
	c.dialer, c.identitiesSize = newDialer(backend.Servers()), identitiesSize(&cfg)
	c.timer = rt.NewTimer(false, c.onTimer)
	c.leaseEnd = rt.NewTimer(true, c.onLeaseTimer)
	return c
}

// Start waits for the first session and creates the namespace. If ctx has no
// deadline, it gives up after the session timeout or 5 s, whichever is longer.
// On failure it closes the client.
func (c *Client) Start(ctx context.Context) error {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, max(c.cfg.SessionTimeout, 5*time.Second))
		defer cancel()
	}
	err := c.await(&Call{ctx: ctx, kind: callConnect}).err
	if err != nil {
		c.mu.Lock()
		tried := c.dialer.report(c.link)
		c.mu.Unlock()
		if ctx.Err() == nil && errors.Is(tried, err) { // A server's refusal is told with that server.
			err = fmt.Errorf("connect: %w", tried)
		} else {
			err = fmt.Errorf("connect: %w; %w", err, tried)
		}
	} else if err = c.createNamespace(ctx); err != nil {
		err = fmt.Errorf("connect: namespace: %w", err)
	}
	if err != nil {
		_ = c.Close() // It never fails.
	}
	return err
}

// Session implements [coord.Coordinator].
func (c *Client) Session(ctx context.Context) (coord.Session, error) {
	c.mu.Lock()
	s := c.session
	c.mu.Unlock()
	if s != nil && ctx.Err() == nil {
		return s, nil
	}
	call := c.await(&Call{ctx: ctx, kind: callSession})
	if call.err != nil {
		return nil, call.err
	}
	return call.session, nil
}

// Stats implements [coord.Coordinator].
func (c *Client) Stats() coord.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.stats
	stats.InFlight, stats.Waiting = c.window.inFlight, c.window.waiting()
	return stats
}

// advance does whatever is due and sets the timer for the rest. Every event
// ends with it.
func (c *Client) advance() {
	c.checkLease()
	now := c.rt.Now()
	next := never
	// due reports whether the moment has come, and otherwise books it.
	due := func(at time.Duration) bool {
		if at > now {
			next = min(next, at)
		}
		return at <= now
	}
	if c.closing != nil && due(c.closing.by) {
		c.finishClose()
	}
	if s := c.session; s != nil && !c.online() && due(s.lostAt+s.timeout) {
		c.expire("no server confirmed it for a whole timeout")
	}
	if c.link != nil && due(c.answerBy()) {
		c.lost(errSilent)
		c.advance() // The loss may have brought any of the moments above.
		return
	}
	if c.link == nil && (c.closing == nil || !c.closing.done) && due(c.dialer.notBefore) {
		c.dial(now)
		due(c.answerBy())
	}
	if c.online() {
		if due(c.session.renewalDue()) {
			c.renew(now)
			due(c.answerBy())
		}
		c.fillWindow(now)
	}
	// A timer that is set too early only causes another look.
	if next < c.timerAt {
		c.timerAt = next
		c.timer.Set(next)
	}
}

func (c *Client) online() bool { return c.link != nil && c.link.connected && c.session != nil }

func (c *Client) onTimer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timerAt = never
	c.advance()
}

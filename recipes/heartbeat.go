package recipes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
)

var errNoBeat = errors.New("the leader stopped beating")

// A HeartbeatLatch is an election whose leader must keep showing that it works.
// A session lives as long as the process does, so under a plain [Election] a
// worker that hangs leads for good. Here it is deposed.
//
// The leader's own process times the beats, so they cost no request and no two
// clocks are compared. If the whole process stalls, its session expires.
//
// Its nodes are an Election's: use one on the same path to see who leads.
type HeartbeatLatch struct{ election Election }

// NewHeartbeatLatch returns the latch at path, with id as in [NewElection]. A
// leader is deposed once timeout passes since it won or last called Beat.
func NewHeartbeatLatch(c coord.Coordinator, path, id string, timeout time.Duration) *HeartbeatLatch {
	l := newLine(c, "HeartbeatLatch", path, latchMarker, id)
	l.watchdog = min(timeout, math.MaxInt64-offBeat) + offBeat
	if timeout <= 0 {
		l.invalid = fmt.Errorf("%w: the timeout is %v, and must be positive", coord.ErrInvalid, timeout)
	}
	return &HeartbeatLatch{Election{l}}
}

// Campaign is [Election.Campaign] for a lease that needs beats.
func (h *HeartbeatLatch) Campaign(ctx context.Context) (*Lease, error) {
	return h.election.Campaign(ctx)
}

// Run is [Election.Run] for leases that need beats. A lead that hangs is
// deposed at once, and stands again only when it has returned.
func (h *HeartbeatLatch) Run(ctx context.Context, lead func(context.Context, *Lease) error) error {
	return h.election.Run(ctx, lead)
}

// Beat extends a lease from this latch by the timeout, or returns
// [ErrLeaseLost] if it has ended. It never blocks. Call it from the loop that
// does the work: a goroutine of its own would beat on while that one hangs.
func (h *HeartbeatLatch) Beat(lease *Lease) error {
	l := &h.election.line
	if lease == nil || lease.watchdog == nil || lease.path != l.dir {
		return failed("beat", l.path, fmt.Errorf("%w: the lease is not from this latch", coord.ErrInvalid))
	}
	if lease.ctx.Err() == nil {
		lease.watchdog.beat()
	}
	if cause := causeOf(lease.ctx); cause != nil {
		return failed("beat", l.path, leaseLost(cause))
	}
	return nil
}

// A watchdog ends a lease that goes without a beat. A nil one never does.
type watchdog struct {
	timeout time.Duration
	began   time.Time
	beaten  atomic.Int64 // a duration since began
	timer   *time.Timer
}

func (w *watchdog) start(end context.CancelCauseFunc) {
	if w != nil {
		w.began = time.Now()
		w.timer = time.AfterFunc(w.timeout, func() { end(errNoBeat) })
	}
}

func (w *watchdog) beat() {
	// If the timer has fired, check must go on agreeing with it.
	if now := time.Since(w.began); w.timer.Reset(w.timeout) {
		w.beaten.Store(int64(now))
	}
}

func (w *watchdog) check() error {
	if w != nil && time.Since(w.began)-time.Duration(w.beaten.Load()) >= w.timeout {
		return errNoBeat
	}
	return nil
}

func (w *watchdog) stop() {
	if w != nil {
		w.timer.Stop()
	}
}

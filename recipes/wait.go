package recipes

import (
	"context"
	"time"

	"github.com/paddock/paddock/coord"
)

const (
	// offBeat is added to this package's timers so that in virtual time none
	// fires at the same instant as a caller's, which would make runs differ.
	offBeat = 137 * time.Nanosecond

	// cleanUpGrace is how long a cancelled call still waits for its clean-up. On a
	// healthy connection its nodes are then gone by the time that it returns.
	cleanUpGrace = 100*time.Millisecond + offBeat

	// releaseGrace is longer because the answer of a Release or an Ack depends on it.
	releaseGrace = time.Second + offBeat

	// longestNap bounds how far a step of the wall clock can delay a wake-up.
	longestNap = time.Minute
)

// cleanUp runs work with a context that does not end, and waits for it until
// cleanUpGrace after ctx has ended. Then it returns nil, and work goes on. So
// that nothing outlives the client, work must make its requests on a session.
func cleanUp(ctx context.Context, work func(context.Context) error) error {
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work(context.WithoutCancel(ctx))
	}()
	if !awaitWithGrace(ctx, done, cleanUpGrace) {
		return nil
	}
	return err
}

// awaitWithGrace reports whether done was closed before ctx ended, or within d after.
func awaitWithGrace(ctx context.Context, done <-chan struct{}, d time.Duration) bool {
	select {
	case <-done:
		return true
	case <-ctx.Done():
	}
	grace := time.NewTimer(d)
	defer grace.Stop()
	select {
	case <-done:
	case <-grace.C:
	}
	return isClosed(done)
}

// isClosed also tells whether a watch has fired.
func isClosed[T any](ch <-chan T) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// sleep returns after d, or once ctx has ended.
func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// awaitAny waits for one of some watches, which may be nil.
func awaitAny(a, b, c <-chan coord.Event) {
	select {
	case <-a:
	case <-b:
	case <-c:
	}
}

// nextEvent waits for an event until a time, unless that is zero. An event that
// is ready wins.
func nextEvent(events <-chan coord.Event, until time.Time) (e coord.Event, fired bool) {
	if until.IsZero() {
		return <-events, true
	}
	for {
		nap := time.Until(until)
		select {
		case e := <-events:
			return e, true
		default:
			if nap <= 0 {
				return e, false
			}
		}
		select {
		case e := <-events:
			return e, true
		case <-time.After(min(nap, longestNap)):
		}
	}
}

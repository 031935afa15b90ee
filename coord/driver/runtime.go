package driver

import "time"

// A Runtime is a client's only source of time, chance and order. The client
// holds its lock when it calls any method but Now and Submit.
//
// Deprecated: Only Paddock's simulator needs it.
type Runtime interface {
	// Now reads a monotonic clock, from any goroutine.
	Now() time.Duration

	// NewTimer returns a stopped timer that calls fire. The timer that ends
	// leases is marked, since it alone must run while a simulated client is paused.
	NewTimer(lease bool, fire func()) Timer

	// IntN returns a number from 0 to n-1. Zero is the default choice.
	IntN(n int) int

	// Submit has call.Start called, now or later. It runs on the caller's goroutine.
	Submit(call *Call)

	// Wake has f called, now or later, after those of earlier Wakes and before
	// any server sees a later request. f lets a waiting goroutine go on, and
	// does not block.
	Wake(f func())
}

// A callWaker is a Runtime that tells the end of a call from other wakes. The
// model checker may put that off past later ones, as a slow goroutine would.
type callWaker interface{ WakeCaller(call *Call, f func()) }

// A lazyClock is a Runtime whose clock moves only with the client's events, or on demand.
type lazyClock interface{ CatchUp() }

// A Timer fires once, when its [Runtime]'s clock reaches the time last set.
// It may also fire early.
//
// Deprecated: Only Paddock's simulator needs it.
type Timer interface {
	Set(at time.Duration)
	Stop()
}

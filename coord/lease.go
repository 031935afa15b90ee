package coord

import "time"

// LeaseLeft returns how long the client's leases will last if no more renewals
// are answered. It is false unless a context from [Session.Alive] is live. It
// sees through [Intercept], and any wrapper with a method Unwrap() Coordinator.
func LeaseLeft(c Coordinator) (left time.Duration, ok bool) {
	for {
		switch layer := c.(type) {
		case interface{ LeaseLeft() (time.Duration, bool) }:
			return layer.LeaseLeft()
		case interface{ Unwrap() Coordinator }:
			c = layer.Unwrap()
		default:
			return 0, false
		}
	}
}

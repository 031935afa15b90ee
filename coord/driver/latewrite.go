package driver

import "time"

// lateWrites keeps a session from a server that may still hold one of its writes.
//
// A leader refuses a write from any server but the one that the session last
// joined. Joining overtakes a server's queue, so going back would let a write
// in after another server had shown that it never happened.
type lateWrites struct {
	until map[string]time.Duration // by server
	// last is the server that last answered a renewal.
	last string
}

// mayHold notes that a write to server went unanswered.
func (l *lateWrites) mayHold(server string, until time.Duration) {
	if l.until == nil {
		l.until = map[string]time.Duration{}
	}
	l.until[server] = until
}

// drained notes that server has answered a renewal, and so holds no earlier write.
func (l *lateWrites) drained(server string) {
	delete(l.until, server)
	l.last = server
}

// clean reports whether server is another than the last, and holds no write however slow it is.
func (l *lateWrites) clean(server string) bool {
	_, may := l.until[server]
	return !may && server != l.last
}

// bars is false for the server that answered last: there, the write stays ahead
// of whatever a new connection sends.
func (l *lateWrites) bars(server string, now time.Duration) bool {
	return now < l.until[server] && server != l.last
}

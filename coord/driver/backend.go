// Package driver is what every backend shares. It turns a [Backend], which
// only dials and carries requests, into a [coord.Coordinator]: validation, the
// namespace, the in-flight window, failover, watches, connection states,
// session renewal and the lease clock are all here.
//
// Only authors of backends need this package. They implement [Backend] and
// [Conn], report to a [Link], and call [Connect].
//
// The client is a state machine with no goroutine of its own. So the simulator
// can decide the order of everything in it, and the model checker explores the
// same lease clock and failover that run in production. The names that are
// marked as deprecated are how it does that.
package driver

import (
	"time"

	"github.com/paddock/paddock/coord"
)

// A Backend opens connections to servers. A client has at most one at a time.
//
// The client holds its lock when it calls Dial or a method of [Conn], so these
// must neither block nor call a method of [Link] before they return.
type Backend interface {
	// Servers names the servers. The list is not empty, and is asked for once:
	// [Link.SetServers] changes it.
	Servers() []string

	// Dial starts to connect, shake hands and present the credentials, and
	// reports what comes of it to link. A server must refuse a client that has
	// seen a later write than it has.
	Dial(link *Link, h Handshake) Conn

	// Close frees the backend once the last Conn is closed. It is called once,
	// without the client's lock, and may wait.
	Close()
}

// A Handshake says where to connect and what to ask for.
type Handshake struct {
	// Address is an entry of the list of servers.
	Address string
	// Server is its index, for a backend that never calls [Link.SetServers].
	Server int
	// SessionID is the session to resume. Zero asks for a new one, and
	// abandons the old without closing it.
	SessionID int64
	// Timeout is the session timeout to ask for.
	Timeout time.Duration
}

// A Conn is one connection, or an attempt at one. It never reconnects, resends
// or restores a watch by itself.
type Conn interface {
	// Send queues a request behind the earlier ones. It is called only after
	// Link.Connected. The request is valid and fits the size limit, its paths
	// are absolute, and a create has an ACL. Nobody modifies it afterwards, so
	// the connection may keep it.
	//
	// A [coord.OpWatch] with Watch set adds a persistent watch, and without it
	// removes every watch on its path, if there is any. A backend without them
	// answers [errors.ErrUnsupported]. While a path has a persistent watch, the
	// client sends no watched read for it, but for a listing beside a recursive one.
	Send(op *coord.Op)

	// EndSession queues the request that closes the session. Link.Lost follows
	// once the server has answered.
	EndSession()

	// Close drops the connection and leaves the session as it is. It is the
	// last call on every Conn, even one that was reported lost.
	Close()
}

// A Rewatcher is a [Conn] that can set many watches at once. Without one, a
// client reads each watched node again after a reconnect, and callers wait for that.
type Rewatcher interface {
	// Rewatch queues one-shot watches on the data and on the children of nodes,
	// as Send would, but has no reply. A watch whose node is gone, or has changed
	// in a write after since, fires before any later request is answered.
	Rewatch(since int64, data, children []string)
}

// Package zkrules holds what ZooKeeper's servers demand of a client beyond the
// contract of package driver. Both zkbackend and the simulator give these rules
// to the client, so the model checker explores them.
//
//   - lease.go: a follower tells the leader of its clients late.
//   - latewrite.go: a server can apply a write after its connection has gone.
//   - limit.go, ephemerals.go: a server cannot read back a long transaction.
//   - watches.go: before 3.9, the watches of one path replace each other.
//   - offsets.go: an operator can raise the zxids that clients see.
package zkrules

import (
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/client"
)

// Rules implements [client.Rules] for one client.
type Rules struct {
	limits
	offsets atomic.Pointer[Offsets] // of the latest connection
}

// New returns the rules for a client with that configuration.
func New(cfg *coord.Config) *Rules { return &Rules{limits: newLimits(cfg)} }

// NewSession implements [client.Rules].
func (r *Rules) NewSession(id int64, dialedAt time.Duration) client.SessionRules {
	return client.SessionRules{
		Lease:    &lease{quorumAt: dialedAt}, // Opening a session is a write.
		Servers:  &lateWrites{},
		Requests: &ephemerals{session: id, room: r.txnLimit - txnOverhead - word},
		Watches:  &watches{},
	}
}

// RenewalsQueue implements [client.Rules].
func (*Rules) RenewalsQueue() bool { return true }

// EventsInOrder implements [client.Rules].
func (*Rules) EventsInOrder() bool { return true }

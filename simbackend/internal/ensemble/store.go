package ensemble

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/memstore"
)

// With Config.Store the servers keep keys, as etcd's members do, and no tree. The
// network and the quorum are the same, and so are their faults: a write can commit
// long after its client has left, a server can be stale, and a deposed leader goes on
// answering. A revision is a zxid.
type store struct {
	data      memstore.Store
	leases    map[int64]*lease
	revoked   []*lease // those that had keys, which a restore may bring back
	lastLease int64
	// sessions are those that clients have opened. The servers know nothing of them.
	sessions []storeSession
	// backups says which revision was the latest at each time.
	backups []backup
	// history counts promotions, and opensAt is when the leases from before the last have ended.
	history int64
	opensAt time.Duration
}

type lease struct {
	id        int64
	ttl       time.Duration
	client    *Client
	expiresAt time.Duration
	timer     *Timer
}

type backup struct {
	at       time.Duration
	revision int64
}

// A StoreMessage is what a [Message] carries to or from a store.
type StoreMessage struct {
	// Routine marks a message whose order is of no interest to a search.
	Routine bool

	// A Request has one of these, and its answer a Result, the lease that was granted, or an Err.
	Txn       *kvstore.Txn
	Grant     time.Duration
	KeepAlive int64
	Result    *kvstore.Result
	Lease     int64
	Err       error

	// History is in the answer to a Connect: see [kvstore.Info].
	History int64

	repeated bool // by a proxy

	// A Notify has Changes for the watch WatchID, or else confirms that watch at
	// Revision. With no WatchID it reports progress through Revision.
	WatchID  int64
	Changes  []kvstore.Change
	Revision int64
}

var (
	errNoLease  = errors.New("the lease has ended")
	errPromoted = errors.New("the server has been promoted, and waits for the leases of its predecessor to end")
)

// handleStore is handle for a store.
func (w *World) handleStore(c *Conn, m *Message) {
	s, request := c.server, m.Store
	answer := func(reply StoreMessage, after int64) {
		reply.Routine = request.Routine
		w.decide(c, m, Message{Store: &reply}, after)
	}
	switch {
	case m.Kind == Connect && c.Client.loginFails.on(w):
		w.decide(c, m, Message{Kind: Hangup, Err: coord.ErrAuthFailed}, 0)
	case m.Kind == Connect && w.now < w.store.opensAt:
		w.decide(c, m, Message{Kind: Hangup, Err: errPromoted}, 0)
	case m.Kind == Connect:
		w.decide(c, m, Message{Hello: &Hello{SessionID: -1}, Store: &StoreMessage{Routine: request.Routine, History: w.store.history}}, 0)
	case m.Kind == Control:
		w.decide(c, m, Message{Err: m.Command.run(c), Store: request}, 0)
	case s.stalled.on(w):
	case request.KeepAlive != 0:
		// A deposed leader answers too, and renews nothing.
		if l := w.store.leases[request.KeepAlive]; l != nil && w.inTouch(s) && s.leader == w.leader {
			l.expiresAt = w.now + l.ttl
		}
		answer(StoreMessage{}, 0)
	case c.Client.throttled.on(w):
		answer(StoreMessage{Err: coord.ErrThrottled}, 0)
	default:
		w.serveStore(c, m, answer)
	}
}

// serveStore answers or proposes a transaction or a grant.
func (w *World) serveStore(c *Conn, m *Message, answer func(reply StoreMessage, after int64)) {
	var (
		s, txn  = c.server, m.Store.Txn
		behind  int64
		refusal error
	)
	if w.OnStoreRequest != nil {
		behind, refusal = w.OnStoreRequest(c.Client, txn)
	}
	if refusal == nil && txn != nil {
		refusal = memstore.Check(txn)
	}
	switch {
	case refusal != nil:
		answer(StoreMessage{Err: refusal}, 0)
	case txn == nil || len(txn.Writes) > 0:
		if w.inTouch(s) {
			w.propose(c, m)
		}
	case !txn.Latest:
		answer(StoreMessage{Result: w.store.data.Run(txn, s.applied-behind)}, 0)
	case w.inTouch(s) && s.leader == w.leader && w.hasQuorum(w.leader):
		answer(StoreMessage{Result: w.store.data.Run(txn, w.zxid)}, w.zxid)
	}
}

// commitStore is commit for a store.
func (w *World) commitStore(c *Conn, m *Message) {
	request, reply := m.Store, &StoreMessage{Routine: m.Store.Routine}
	full := c.Client.overQuota.on(w)
	switch {
	case request.Txn == nil && !full:
		reply.Lease = w.grant(c.Client, request.Grant)
	case request.Txn == nil:
	case slices.ContainsFunc(request.Txn.Writes, func(put kvstore.Write) bool { return put.Lease != 0 && w.store.leases[put.Lease] == nil }):
		reply.Err = errNoLease
	case !full || w.Choose(c.Client, 2) == 1: // The write that fills etcd's database can apply, and yet be refused.
		if reply.Result = w.runOnStore(request.Txn); reply.Result.Held && !request.Routine && w.Narrator != nil {
			w.Narrator.Committed(c, m.Op)
		}
		if request.repeated {
			reply.Result = w.runOnStore(request.Txn)
		}
	}
	if full {
		reply.Result, reply.Err = nil, coord.ErrQuotaExceeded
	}
	w.decide(c, m, Message{Store: reply}, w.zxid)
}

// runOnStore runs a transaction on the committed keys.
func (w *World) runOnStore(txn *kvstore.Txn) *kvstore.Result {
	const keptRevisions = 1 << 12
	st := w.store
	r := st.data.Run(txn, w.zxid)
	if r.Revision > w.zxid {
		w.zxid, st.backups = r.Revision, append(st.backups, backup{w.now, r.Revision})
		if len(st.backups) >= 2*keptRevisions {
			st.backups = slices.Delete(st.backups, 0, keptRevisions)
			w.compact(st.backups[0].revision)
		}
	}
	return r
}

// compact forgets the past, but for what a server that lags has yet to apply.
func (w *World) compact(through int64) {
	for _, s := range w.servers {
		if s.serving() {
			through = min(through, s.applied)
		}
	}
	w.store.data.Compact(through)
}

func (w *World) grant(client *Client, ttl time.Duration) int64 {
	const shortest = 2 * time.Second
	if !w.ShortLeases {
		ttl = max((ttl + time.Second - 1).Truncate(time.Second), shortest)
	}
	w.store.lastLease++
	l := &lease{id: 1<<56 | w.store.lastLease, ttl: ttl, client: client}
	l.timer = w.NewTimer(func() {
		if !w.hasQuorum(w.leader) {
			l.expiresAt = w.now + l.ttl // A new leader starts every lease afresh.
		}
		if w.now < l.expiresAt {
			l.timer.Set(l.expiresAt)
		} else {
			w.revoke(l.id)
		}
	}).Routine(func() bool { return w.now < l.expiresAt })
	w.startLease(l)
	return l.id
}

func (w *World) startLease(l *lease) {
	w.store.leases[l.id], l.expiresAt = l, w.now+l.ttl
	l.timer.Set(l.expiresAt)
}

func (w *World) revoke(id int64) {
	l := w.store.leases[id]
	l.timer.Stop()
	delete(w.store.leases, id)
	if deletes := w.store.data.Leased(id); len(deletes) > 0 {
		w.store.revoked = append(w.store.revoked, l)
		w.note("the sign of life of %q lapses", l.client.Name)
		w.runOnStore(&kvstore.Txn{Writes: deletes})
		w.replicate()
	}
}

// revokeLeases ends a client's leases however fresh they are, if there is a quorum to do it.
func (w *World) revokeLeases(c *Client) {
	for _, id := range slices.Sorted(maps.Keys(w.store.leases)) {
		if w.store.leases[id].client == c && w.hasQuorum(w.leader) {
			w.revoke(id)
		}
	}
}

// restore stops every server, and takes the keys back to how they were some time ago.
func (w *World) restore(age time.Duration) {
	st := w.store
	for _, s := range w.servers {
		w.stopServing(s, down)
	}
	for n := len(st.backups); n > 1 && st.backups[n-1].at > w.now-age && st.backups[n-2].revision >= st.data.Compacted(); n-- {
		st.backups = st.backups[:n-1]
	}
	w.zxid, w.inFlight = st.backups[len(st.backups)-1].revision, nil
	st.data.Rewind(w.zxid)
	for _, s := range w.servers {
		s.applied = min(s.applied, w.zxid)
	}
	for _, l := range st.revoked {
		w.startLease(l)
	}
	st.revoked = nil
}

// promote is restore as package pgbackend has it: clients can tell, revisions do not repeat, and the
// store lets nobody in while a holder that it may not know of can still rely on its lease.
func (w *World) promote(lag time.Duration) {
	st, latest := w.store, w.zxid
	w.restore(lag)
	w.zxid, st.history, st.opensAt = latest, st.history+1, w.now+w.MaxSessionTimeout
}

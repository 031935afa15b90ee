package simbackend_test

import (
	"slices"
	"time"

	"github.com/paddock/paddock/coord/kvstore"
	"github.com/paddock/paddock/internal/kvtree"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/internal/host"
	"github.com/paddock/paddock/simbackend/simtest"
)

// A storeProbe stands between one client's tree and the store. It counts what passes, and takes
// the liberties that package kvstore leaves to a store.
type storeProbe struct {
	kvtree.Runtime
	latest *probedPort

	// intercept, if set, takes each transaction in the store's place. It may pass it on to port.
	intercept func(port kvtree.Port, txn *kvstore.Txn, done func(*kvstore.Result, error))
	// A dial, a grant, and a command about watches each take this much longer.
	dialDelay, grantDelay, commandDelay time.Duration
	// lags has, in turn, how late each watch reports. Progress is as late as the latest.
	lags []time.Duration
	// history is added to the store's own.
	history int64

	dials, open  int
	txns         []*kvstore.Txn
	grants       []time.Duration
	keepAlives   int
	refused      int
	progress     int // requests for it
	read, pushed int // bytes of the values in answers, and in watches' reports
}

// probeStore gives a probe to the client of that name, which is yet to connect.
func probeStore(s *simtest.Sim, client string) *storeProbe {
	p := &storeProbe{lags: []time.Duration{0}}
	host.Of(s.Ensemble).StoreWrappers[client] = func(rt kvtree.Runtime) kvtree.Runtime {
		p.Runtime = rt
		return p
	}
	return p
}

// count returns the transactions that the client sends during f.
func (p *storeProbe) count(f func()) int {
	before := len(p.txns)
	f()
	return len(p.txns) - before
}

// report has the store tell the client something of its own accord.
func (p *storeProbe) report(s *simtest.Sim, f func(kvstore.Link)) {
	port := p.latest
	host.Of(s.Ensemble).Do(func(*ensemble.World) { port.After(0, func() { f(port.Link) }) })
}

// delayAnswers holds back the answer to each transaction, for as long as delay says.
func (p *storeProbe) delayAnswers(delay func(*kvstore.Txn) time.Duration) {
	p.intercept = func(port kvtree.Port, txn *kvstore.Txn, done func(*kvstore.Result, error)) {
		d := delay(txn)
		port.Txn(txn, func(r *kvstore.Result, err error) { laterOn(port, d, func() { done(r, err) }) })
	}
}

func laterOn(port kvtree.Port, d time.Duration, f func()) {
	if d == 0 {
		f()
	} else {
		port.After(d, f)
	}
}

func (p *storeProbe) Dial(server string, link kvstore.Link, done func(kvstore.Info, error)) kvtree.Port {
	port := &probedPort{Link: link, probe: p, watches: map[int64]bool{}}
	port.Port = p.Runtime.Dial(server, port, func(info kvstore.Info, err error) {
		info.History += p.history
		laterOn(port, p.dialDelay, func() { done(info, err) })
	})
	p.latest, p.dials, p.open = port, p.dials+1, p.open+1
	return port
}

// A probedPort is a probe's part in one connection, in both directions.
type probedPort struct {
	kvtree.Port
	kvstore.Link
	probe   *storeProbe
	watches map[int64]bool
}

func (p *probedPort) Close() {
	p.probe.open--
	p.Port.Close()
}

func (p *probedPort) Txn(txn *kvstore.Txn, done func(*kvstore.Result, error)) {
	p.probe.txns = append(p.probe.txns, txn)
	counted := func(r *kvstore.Result, err error) {
		if err != nil {
			p.probe.refused++
		} else {
			for _, e := range slices.Concat(r.Entries...) {
				p.probe.read += len(e.Value)
			}
		}
		done(r, err)
	}
	if p.probe.intercept != nil {
		p.probe.intercept(p.Port, txn, counted)
	} else {
		p.Port.Txn(txn, counted)
	}
}

func (p *probedPort) Grant(ttl time.Duration, done func(int64, error)) {
	p.probe.grants = append(p.probe.grants, ttl)
	laterOn(p, p.probe.grantDelay, func() { p.Port.Grant(ttl, done) })
}

func (p *probedPort) KeepAlive(lease int64, done func()) {
	p.probe.keepAlives++
	p.Port.KeepAlive(lease, done)
}

func (p *probedPort) Watch(id int64, keys kvstore.Range) {
	p.watches[id] = true
	laterOn(p, p.probe.commandDelay, func() { p.Port.Watch(id, keys) })
}

func (p *probedPort) Unwatch(id int64) {
	delete(p.watches, id)
	laterOn(p, p.probe.commandDelay, func() { p.Port.Unwatch(id) })
}

func (p *probedPort) RequestProgress(revision int64) {
	p.probe.progress++
	laterOn(p, p.probe.commandDelay, func() { p.Port.RequestProgress(revision) })
}

func (p *probedPort) Changed(id int64, changes []kvstore.Change) {
	for _, c := range changes {
		p.probe.pushed += len(c.Value)
	}
	laterOn(p, p.probe.lags[int(id)%len(p.probe.lags)], func() { p.Link.Changed(id, changes) })
}

func (p *probedPort) Progress(revision int64) {
	laterOn(p, slices.Max(p.probe.lags), func() { p.Link.Progress(revision) })
}

// directTree returns a store's tree as an operator sees it, for a caller that has the world.
func directTree(w *ensemble.World) kvtree.Direct {
	return kvtree.Direct{WallClock: time.Now, Txn: func(txn *kvstore.Txn) (*kvstore.Result, error) { return w.EditStore(txn), nil }}
}

// storeContents returns every key of the store, and its revision.
func storeContents(s *simtest.Sim) (entries []kvstore.Entry, revision int64) {
	host.Of(s.Ensemble).View(func(w *ensemble.World) {
		r := w.EditStore(&kvstore.Txn{Reads: []kvstore.Range{{Key: "a", End: "z"}}})
		entries, revision = r.Entries[0], r.Revision
	})
	return entries, revision
}

// revisionsDuring returns how many transactions change the store during f.
func revisionsDuring(s *simtest.Sim, f func()) int {
	_, before := storeContents(s)
	f()
	_, after := storeContents(s)
	return int(after - before)
}

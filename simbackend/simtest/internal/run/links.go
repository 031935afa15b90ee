package run

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
	"github.com/paddock/paddock/simbackend/simtest/internal/story"
)

// A Losable is the effect of an event that has a Peer.
type Losable interface {
	Effect
	// Lose drops the message, and its connection with it.
	Lose()
}

// Servers stands for the ensemble, as the peer of a link.
const Servers = "the ensemble"

// A linkFault struck the links between a client and a peer, or all of the client's.
type linkFault struct {
	fault.Fault
	peer string
	at   time.Duration
}

func (r *Run) afflictNetworks(c *ensemble.Client, f fault.Fault) {
	if !r.faults.sparePeers {
		f.Client = c.Name
		r.afflictLinks(f, "")
	}
}

func (r *Run) afflictLinks(f fault.Fault, peer string) {
	for _, n := range r.networks {
		n.Afflict(peer, f)
	}
	if len(r.networks) == 0 && (f.Kind != fault.KindHeal || len(r.faults.onLinks) > 0) {
		r.faults.onLinks = append(r.faults.onLinks, linkFault{f, peer, r.World.Now()})
	}
}

// addNetwork gives n the faults that began before the scenario first used it.
func (r *Run) addNetwork(n Network) {
	r.networks = append(r.networks, n)
	for _, f := range r.faults.onLinks {
		if elapsed := r.World.Now() - f.at; f.Duration == 0 || f.Duration > elapsed {
			f.Duration = max(f.Duration-elapsed, 0)
			n.Afflict(f.peer, f.Fault)
		}
	}
}

// sparingPeers keeps the faults that inject injects to the ensemble's links, if spare is set.
func (r *Run) sparingPeers(spare bool, inject func()) {
	r.faults.sparePeers = spare
	if spare && r.Story != nil {
		r.Story.Qualifier = ", but only towards the ensemble"
		defer func() { r.Story.Qualifier = "" }()
	}
	inject()
	r.faults.sparePeers = false
}

// Lost tells of a fault that has dropped a message between two processes.
func (r *Run) Lost(f fault.Fault, message Losable) {
	r.World.Fired[f.Kind]++
	r.Story.Faulted(f, message.Describe()+" is lost, and the connection with it")
	message.Lose()
}

// afflictPeers applies f to a client's link with peer, or if that is empty with every other process.
func (r *Run) afflictPeers(f fault.Fault, peer string) {
	r.World.Fired[f.Kind]++
	if r.Story != nil {
		r.Story.Qualifier = ", but only towards other processes"
		if peer != "" {
			r.Story.Qualifier = ", but only towards " + story.Label(peer)
		}
		r.Story.Struck(f, false, nil)
		r.Story.Qualifier = ""
	}
	r.afflictLinks(f, peer)
}

// InjectTowards injects a fault on the links between its client and one peer.
func (r *Run) InjectTowards(peer string, f fault.Fault) (err error) {
	r.Turn(nil, "fault", Eager)
	r.host.Do(func(w *ensemble.World) {
		known := func(name string) bool {
			return slices.ContainsFunc(w.Clients(), func(c *ensemble.Client) bool { return c.Name == name })
		}
		loses := f == fault.LoseRequest(f.Client) || f == fault.LoseReply(f.Client)
		switch err = f.Validate(w.Servers); {
		case err != nil:
		case !loses && (!slices.Contains(OnLinks, f.Kind) || f.Aim != (fault.Aim{})):
			err = fmt.Errorf("fault %v: %w: one link takes only %v, or a lost request or reply, and none aimed", f, coord.ErrInvalid, OnLinks)
		case peer == Servers:
			r.sparingPeers(true, func() { err = w.Inject(f) })
		case !known(f.Client) || !known(peer):
			err = fmt.Errorf("fault %v towards %q: %w: both must be names of processes", f, peer, coord.ErrInvalid)
		case loses:
			r.afflictLinks(f, peer) // It is told when it strikes.
		default:
			r.afflictPeers(f, peer)
		}
	})
	return err
}

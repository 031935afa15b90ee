package run

import (
	"fmt"
	"slices"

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

func (r *Run) afflictNetworks(c *ensemble.Client, f fault.Fault) {
	for _, n := range r.networks {
		if !r.faults.sparePeers {
			n.Afflict(c.Name, "", f)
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
	for _, n := range r.networks {
		n.Afflict(f.Client, peer, f)
	}
}

// InjectTowards injects a fault on the links between its client and one peer.
func (r *Run) InjectTowards(peer string, f fault.Fault) (err error) {
	r.Turn(nil, "fault", Eager)
	r.host.Do(func(w *ensemble.World) {
		known := func(name string) bool {
			return slices.ContainsFunc(w.Clients(), func(c *ensemble.Client) bool { return c.Name == name })
		}
		switch err = f.Validate(w.Servers); {
		case err != nil:
		case !slices.Contains(OnLinks, f.Kind) || f.Aim != (fault.Aim{}):
			err = fmt.Errorf("fault %v: %w: one link takes only %v, and not aimed", f, coord.ErrInvalid, OnLinks)
		case peer == Servers:
			r.sparingPeers(true, func() { err = w.Inject(f) })
		case !known(f.Client) || !known(peer):
			err = fmt.Errorf("fault %v towards %q: %w: both must be names of processes", f, peer, coord.ErrInvalid)
		default:
			r.afflictPeers(f, peer)
		}
	})
	return err
}

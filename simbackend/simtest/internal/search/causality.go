package search

import "github.com/paddock/paddock/simbackend/simtest/internal/run"

// A hash names a state, or part of one. Two states with one hash would cost the search a run, so it
// is no [run.Digest], in which a value that equals the digest so far cancels it.
type hash uint64

// with returns the hash of h and then v.
func (h hash) with(v uint64) hash { return hash(mix(mix(uint64(h)) + v)) }

// mix is the step of the generator SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// causality identifies a state by the partial order of what led to it, so that schedules which
// differ only in the order of independent steps get the same hash. Besides state, each field is
// the hash of the last segment that wrote to one resource.
type causality struct {
	state   hash
	epoch   hash
	servers hash
	memory  hash
	clients [64]hash
}

// add adds one segment of the run, which began with the choice named by event.
func (c *causality) add(event hash, e run.Footprint) {
	h := event.with(uint64(c.epoch)).with(e.Clients)
	if e.Barrier {
		h = h.with(uint64(c.state))
	}
	if e.Read || e.Wrote {
		h = h.with(uint64(c.servers))
	}
	if e.Memory {
		h = h.with(uint64(c.memory))
	}
	for i := 0; i < 64 && e.Clients>>i != 0; i++ {
		if e.Clients>>i&1 != 0 {
			h = h.with(uint64(c.clients[i]))
		}
	}
	for i := 0; i < 64 && e.Clients>>i != 0; i++ {
		if e.Clients>>i&1 != 0 {
			c.clients[i] = h
		}
	}
	if e.Wrote {
		c.servers = h
	}
	if e.Memory {
		c.memory = h
	}
	if e.Barrier {
		c.epoch = h
	}
	c.state += h // A sum, which forgets the order.
}

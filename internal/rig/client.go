package rig

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
)

// A client is a target for faults: a name, and whoever connects under it.
// Rig.mu guards it.
type client struct {
	name      string
	endpoints []*Endpoint
	links     []*Link
	sessions  map[Session]bool // granted, and not known to have ended
	expiring  int
}

// An Endpoint is a proxy port for each server. Nobody else is given these
// ports, which is how the cluster tells clients apart.
type Endpoint struct {
	rig    *Rig
	client *client
	secure bool
	ctx    context.Context // ends when it is closed or crashed
	cancel context.CancelFunc

	// Guarded by Rig.mu.
	addrs  []string
	conn   coord.Coordinator // nil unless the cluster connected it
	latest *Link
}

// Connect has connect make a client of the given servers' proxies, which then
// go when the client is closed. The client must have a Crash method.
func (r *Rig) Connect(servers []int, cfg coord.Config, connect func(e *Endpoint, addrs []string) (coord.Coordinator, error)) (coord.Coordinator, error) {
	if len(servers) == 0 {
		return nil, fmt.Errorf("%w: the list of servers is empty", coord.ErrInvalid)
	}
	for _, id := range servers {
		if id < 1 || id > r.Size() {
			return nil, fmt.Errorf("%w: unknown server %d: the servers are 1 to %d", coord.ErrInvalid, id, r.Size())
		}
	}

	r.mu.Lock()
	e, err := r.openEndpoint(cfg.Name, cfg.TLS != nil)
	r.mu.Unlock()
	if err != nil {
		return nil, err
	}
	addrs := make([]string, len(servers))
	for i, id := range servers {
		addrs[i] = e.Addr(id)
	}
	conn, err := connect(e, addrs)

	r.mu.Lock()
	if err != nil {
		r.closeEndpoint(e)
		r.mu.Unlock()
		return nil, err
	}
	e.conn = conn
	crashed := e.ctx.Err() != nil
	r.mu.Unlock()
	if crashed {
		conn.Close()
		return nil, coord.ErrClosed
	}
	return &coordinator{Coordinator: conn, endpoint: e}, nil
}

// A coordinator frees its proxies when it is closed.
type coordinator struct {
	coord.Coordinator
	endpoint *Endpoint
}

func (c *coordinator) Close() error {
	err := c.Coordinator.Close()
	r := c.endpoint.rig
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeEndpoint(c.endpoint)
	return err
}

// Addr returns the address of a server's proxy.
func (e *Endpoint) Addr(server int) string {
	e.rig.mu.Lock()
	defer e.rig.mu.Unlock()
	return e.addrs[server-1]
}

// Latest returns the last connection that was made, or nil.
func (e *Endpoint) Latest() *Link {
	e.rig.mu.Lock()
	defer e.rig.mu.Unlock()
	return e.latest
}

// Addrs returns a proxy's address for each server. All who connect there count
// as one client without a name.
func (r *Rig) Addrs() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.shared.addrs)
}

// AddrsFor is [Rig.Addrs] for a client that faults can name, such as another
// process. The addresses work until [fault.CrashClient] cuts them off for good.
func (r *Rig) AddrsFor(name string) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	e, err := r.openEndpoint(name, false)
	if err != nil {
		return nil, err
	}
	return slices.Clone(e.addrs), nil
}

// ServerOf returns the server that the named client is connected to, or 0.
func (r *Rig) ServerOf(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cl := r.named[name]; cl != nil {
		for _, e := range slices.Backward(cl.endpoints) {
			// A client has left its older links, even if a fault hides that.
			if l := e.latest; l != nil && l.established && l.ctx.Err() == nil && !r.serverHas(l.server, fault.KindCrashServer) {
				return l.server.id
			}
		}
	}
	return 0
}

// openEndpoint needs mu.
func (r *Rig) openEndpoint(name string, secure bool) (*Endpoint, error) {
	if r.ctx.Err() != nil {
		return nil, errStopped
	}
	if name == fault.AllClients {
		return nil, fmt.Errorf("%w: the Name %q stands for all clients", coord.ErrInvalid, name)
	}
	e := &Endpoint{rig: r, client: r.named[name], secure: secure}
	if e.client == nil {
		e.client = &client{name: name, sessions: map[Session]bool{}}
		r.clients = append(r.clients, e.client)
		if name != "" {
			r.named[name] = e.client
		}
	}
	e.client.endpoints = append(e.client.endpoints, e)
	e.ctx, e.cancel = context.WithCancel(r.ctx)
	for _, s := range r.servers {
		if err := e.addProxy(s); err != nil {
			r.closeEndpoint(e)
			return nil, err
		}
	}
	return e, nil
}

// addProxy needs Rig.mu.
func (e *Endpoint) addProxy(s *server) error {
	addr, err := e.rig.listen(e.ctx, func(ctx context.Context, cancel context.CancelFunc, conn net.Conn) {
		(&Link{rig: e.rig, endpoint: e, server: s, ctx: ctx, cancel: cancel, socket: conn}).serve()
	})
	e.addrs = append(e.addrs, addr)
	return err
}

// closeEndpoint needs mu.
func (r *Rig) closeEndpoint(e *Endpoint) {
	e.cancel()
	cl := e.client
	cl.endpoints = slices.DeleteFunc(cl.endpoints, func(other *Endpoint) bool { return other == e })
	if cl.name == "" { // Nobody can come back to it.
		r.end(func(e *effect) bool { return e.client == cl })
		r.clients = slices.DeleteFunc(r.clients, func(other *client) bool { return other == cl })
	}
}

// crash stops a client without a word to the servers, and needs mu. Closing
// what it returns only waits for their goroutines.
func (r *Rig) crash(cl *client) []coord.Coordinator {
	var crashed []coord.Coordinator
	for _, e := range slices.Clone(cl.endpoints) {
		if e.conn != nil {
			// Before its connection goes, or it would live to see that.
			e.conn.(interface{ Crash() }).Crash()
			crashed = append(crashed, e.conn)
		}
		if e != r.shared { // Addrs must go on working for those who come later.
			r.closeEndpoint(e)
		}
	}
	cl.dropLinks()
	return crashed
}

// dropLinks needs Rig.mu.
func (cl *client) dropLinks() {
	for _, l := range cl.links {
		l.Drop()
	}
}

// Package client carries the requests of package driver to etcd.
//
// A connection has one goroutine that speaks for it, and one transaction in
// flight, since gRPC keeps no order between calls. Requests that wait meanwhile
// share the next transaction.
package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/etcdbackend/internal/layout"
	"github.com/paddock/paddock/etcdbackend/internal/tree"
	"github.com/paddock/paddock/internal/directory"
)

// Settings are what a client needs besides its [coord.Config].
type Settings struct {
	Servers []string
	Root    string
	// Upkeep is the time between sweeps, and between looks at the member list.
	// Zero turns both off.
	Upkeep time.Duration
	// Exempt lets the client write to a closed root.
	Exempt bool
	// Observer may be nil.
	Observer Observer
}

// An Observer is how a test cluster aims faults, since its proxies cannot tell
// requests from transactions.
type Observer interface {
	// Granted follows a handshake, and Ended the closing of the session.
	Granted(session int64)
	Ended(session int64)
	// Aiming reports whether requests must go one at a time, past Request.
	Aiming() bool
	// Request comes before a request is sent. If it returns a function, that is
	// called in place of the reply, and the connection is then lost.
	Request(op *coord.Op) (loseReply func())
}

// A Backend implements [driver.Backend].
type Backend struct {
	cfg      coord.Config
	settings Settings
	keys     layout.Keys
	servers  *directory.Directory
	tasks    sync.WaitGroup

	dials   uint64                  // guarded by the driver's lock
	current atomic.Pointer[session] // as of the last handshake
}

// New refuses the options that mean nothing on etcd.
func New(cfg coord.Config, settings Settings) (*Backend, error) {
	switch {
	case cfg.SASL != nil:
		return nil, fmt.Errorf("WithSASL: %w: etcd has no SASL; give its user and password with coord.WithDigestAuth", errors.ErrUnsupported)
	case !tree.IsOpen(cfg.DefaultACL):
		return nil, fmt.Errorf("WithDefaultACL: %w", tree.ErrAccessLists)
	case len(cfg.Credentials) > 1:
		return nil, fmt.Errorf("WithDigestAuth: %w: it is given %d times, and a client of etcd is one user", errors.ErrUnsupported, len(cfg.Credentials))
	case len(cfg.Credentials) == 1 && cfg.Credentials[0].Password() == "":
		return nil, fmt.Errorf("WithDigestAuth: %w: the password is empty", coord.ErrInvalid)
	}
	return &Backend{cfg: cfg, settings: settings, keys: layout.Under(settings.Root), servers: directory.New(settings.Servers, cfg.Dial == nil)}, nil
}

// Servers implements [driver.Backend].
func (b *Backend) Servers() []string { return b.settings.Servers }

// Dial implements [driver.Backend].
func (b *Backend) Dial(link *driver.Link, h driver.Handshake) driver.Conn {
	b.dials++
	c := &conn{backend: b, link: link, epoch: b.dials, queue: newMailbox[*coord.Op]()}
	c.ctx, c.fail = context.WithCancelCause(context.Background())
	b.tasks.Go(func() { c.run(h) })
	return c
}

// Close implements [driver.Backend].
func (b *Backend) Close() {
	b.tasks.Wait()
	b.servers.Close()
}

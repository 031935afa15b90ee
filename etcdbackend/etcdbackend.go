// Package etcdbackend is a [coord.Coordinator] on etcd 3.5.13 or later.
//
// It keeps the whole contract of package coord but for access lists, which it
// refuses with [errors.ErrUnsupported]. It has no options of its own:
// [coord.WithDigestAuth] gives etcd's user and password, and an option that means
// nothing on etcd is refused. Failover, sessions and the lease clock are the same
// code that runs on ZooKeeper and on the simulator.
package etcdbackend

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/driver"
	"github.com/paddock/paddock/etcdbackend/internal/client"
)

// Scheme lets [coord.Open] take URLs that start with etcd://.
var Scheme = coord.WithScheme("etcd", Connect)

// Connect opens a session. ctx bounds only the wait for it.
//
// The connect string lists members, and may end in a root, which is /paddock by
// default. The port defaults to 2379, and https:// turns TLS on.
//
//	localhost
//	e1:2379,e2:2379,e3:2379/app
//	https://e1:2379,https://e2:2379/team/app
//
// The client touches no key outside its root. So unlike ZooKeeper's chroots, the
// roots /app and /app/x share no node: to work within a part of a tree, keep its
// root and add [coord.WithNamespace].
func Connect(ctx context.Context, connectString string, opts ...coord.Option) (coord.Coordinator, error) {
	c, _, err := connect(ctx, connectString, false, opts)
	return c, err
}

func connect(ctx context.Context, connectString string, exempt bool, opts []coord.Option) (coord.Coordinator, *client.Backend, error) {
	settings, secure, err := client.Parse(connectString)
	if err != nil {
		return nil, nil, fmt.Errorf("connect string: %w", err)
	}
	cfg, err := coord.NewConfig(opts...)
	if err != nil {
		return nil, nil, fmt.Errorf("connect: %w", err)
	}
	if secure && cfg.TLS == nil {
		cfg.TLS = &tls.Config{}
	}
	settings.Exempt, settings.Upkeep = exempt, 5*time.Second
	backend, err := client.New(cfg, settings)
	if err != nil {
		return nil, nil, fmt.Errorf("connect: %w", err)
	}
	c, err := driver.Connect(ctx, cfg, backend)
	return c, backend, err
}

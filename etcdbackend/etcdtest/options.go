package etcdtest

import (
	"fmt"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
)

// An Option configures the members.
type Option func(*settings)

type settings struct {
	servers int
	tls     bool
	sweep   time.Duration
	flags   []string
}

// WithServers sets the number of members, from 1 to 9. The default is one.
func WithServers(n int) Option { return func(s *settings) { s.servers = n } }

// WithTLS has the members speak only TLS to clients, and demand a certificate:
// see [Cluster.TLSConfig].
func WithTLS() Option { return func(s *settings) { s.tls = true } }

// WithSweepInterval sets how often the cluster's clients look for containers and
// TTL nodes to remove, and at the member list. The default is 250 ms. With zero
// they do neither.
func WithSweepInterval(d time.Duration) Option { return func(s *settings) { s.sweep = d } }

// WithFlag gives each member a flag of etcd's, such as "max-txn-ops". Addresses,
// names and folders are refused. By default the members do not wait for their
// disks: set "unsafe-no-fsync" to "false" for that.
func WithFlag(name, value string) Option {
	return func(s *settings) { s.flags = append(s.flags, strings.TrimLeft(name, "- ")+"="+value) }
}

func newSettings(opts []Option) (settings, error) {
	s := settings{servers: 1, sweep: 250 * time.Millisecond}
	for _, o := range opts {
		o(&s)
	}
	switch {
	case s.servers < 1 || s.servers > 9:
		return s, fmt.Errorf("%w: Servers is %d, and must be from 1 to 9", coord.ErrInvalid, s.servers)
	case s.sweep < 0:
		return s, fmt.Errorf("%w: SweepInterval is negative", coord.ErrInvalid)
	}
	for _, flag := range s.flags {
		name, _, _ := strings.Cut(flag, "=")
		if name == "name" || name == "config-file" || strings.HasSuffix(name, "-urls") || strings.HasSuffix(name, "-dir") ||
			strings.HasPrefix(name, "initial-cluster") || strings.HasPrefix(name, "discovery") {
			return s, fmt.Errorf("%w: the Flag %q belongs to the cluster, which must keep its members on loopback and behind its proxies", coord.ErrInvalid, name)
		}
	}
	return s, nil
}

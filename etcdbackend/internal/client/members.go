package client

import (
	"net"
	"net/url"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

func (c *conn) followMembers() {
	b := c.backend
	r, err := pb.NewClusterClient(c.etcd.ActiveConnection()).MemberList(c.ctx, &pb.MemberListRequest{Linearizable: true})
	if err == nil {
		b.servers.Follow(reachable(r.Members, b.settings.Servers, b.cfg.TLS != nil), c.link)
	} else if c.ctx.Err() == nil {
		b.cfg.Logger.Debug("the member list could not be read", "cause", err)
	}
}

// reachable returns the members' addresses that are of use to a client with these
// seeds. By default a member advertises localhost, which on another machine is
// nothing, or another cluster.
func reachable(members []*pb.Member, seeds []string, secure bool) (servers []string) {
	scheme, local := "http", slices.ContainsFunc(seeds, isLoopback)
	if secure {
		scheme = "https"
	}
	for _, member := range members {
		for _, address := range member.ClientURLs {
			u, err := url.Parse(address)
			if err != nil || member.IsLearner || u.Scheme != scheme || net.ParseIP(u.Hostname()).IsUnspecified() {
				continue
			}
			if server, err := syntax.Server(u.Host); err == nil && (local || !isLoopback(server)) {
				servers = append(servers, server)
			}
		}
	}
	return servers
}

func isLoopback(server string) bool {
	host, _, _ := net.SplitHostPort(server)
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

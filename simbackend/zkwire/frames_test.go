package zkwire_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord/fault"
)

func TestFramesMatchZooKeeper(t *testing.T) {
	compare(t, 1,
		frames("fresh", fresh), // first, while the real server's root is untouched
		frames("handshake", handshakes),
		frames("nodes", nodes),
		frames("creates", creates),
		frames("paths", paths),
		frames("multi", multis),
		frames("acls", acls),
		frames("queries", queries),
		frames("sizes", sizes),
		frames("unimplemented", unimplemented),
		frames("watches", oneShotWatches),
		frames("setwatches", restoredWatches),
		frames("removewatches", removedWatches),
		frames("persistent", persistentWatches),
		frames("modes", watchModes),
		frames("timers", timers), // last, as it leaves the next zxid in doubt
	)
}

func TestFramesMatchAQuorum(t *testing.T) { compare(t, 3, frames("quorum", quorum)) }

// srvr leaves out what depends on the build, the machine or earlier probes.
func (s *transcript) srvr(server int) string {
	answer := dial(s.t, s.addrs[server-1]).word("srvr")
	for pattern, mask := range map[string]string{
		`version: (3\.\d+)\.\S+, built on .+`:          "version: $1",
		`max: \d+/[\d.]+/\d+`:                          "max: N/N/N",
		`(Received|Sent|Connections|Outstanding): \d+`: "$1: N",
	} {
		answer = regexp.MustCompile(pattern).ReplaceAllString(answer, mask)
	}
	return regexp.MustCompile(`0x[0-9a-f]+`).ReplaceAllStringFunc(answer, func(hex string) string {
		var z zxid
		_, err := fmt.Sscan(hex, &z)
		require.NoError(s.t, err)
		return s.zxid(z)
	})
}

func fresh(s *transcript, a *client) {
	for _, path := range []string{"/", "/zookeeper", "/zookeeper/config", "/zookeeper/quota"} {
		a.do(op("getData", path, false), op("getChildren2", path, false), op("getACL", path), create(path, 0), remove(path))
	}
	s.section("four-letter commands")
	s.logf("%s", dial(s.t, s.addrs[0]).word("ruok"))
	s.logf("%s", s.srvr(1))
	s.words(1)
}

func handshakes(s *transcript, a *client) {
	s.section("negotiation")
	for _, timeout := range []int{-1, 0, 199, 60_001, 1<<31 - 1, 12_345} {
		h := newSession
		h.timeout = timeout
		c := &client{socket: dial(s.t, s.addrs[0])}
		grant, _ := c.greet(h)
		c.send(op("close").frame(1)) // The shortest may have expired by now.
		for c.next() != nil {        //nolint:revive // Either way it ends in a hangup.
		}
		s.logf("timeout %d -> %d", timeout, grant.timeout)
	}
	s.vague = true
	s.section("the read-only flag is optional")
	s.connect("old", hello{timeout: 30_000, password: newSession.password}).do(op("ping"))
	s.connect("reader", hello{timeout: 30_000, rest: []byte{1}}).do(op("ping"))

	s.section("resumption keeps the nodes, negotiates again and ends the old connection")
	a.do(create("/mine", 1))
	again := a.grant
	again.timeout, again.seen = 40_000, a.seen
	b := s.connect("b", again)
	require.Equal(s.t, a.grant.password, b.grant.password)
	a.await()
	b.do(op("exists", "/mine", false))

	s.section("a wrong password, an unknown session, and a client from the future")
	wrong, unknown, ahead := again, again, again
	wrong.password, unknown.session, ahead.seen = "0123456789abcdef", 42, a.seen+1000
	s.connect("c", wrong).await()
	b.await()
	s.connect("d", unknown).await()
	s.connect("e", ahead)

	s.section("close")
	f, g := s.connect("f", again), s.connect("g", newSession)
	f.do(op("exists", "/mine", true), op("close"))
	f.await()
	g.do(op("exists", "/mine", false))
	s.connect("h", again).await()
}

func nodes(s *transcript, a *client) {
	a.do(create("/n", 0), create("/n", 0), create("/n/no/parent", 0), op("getData", "/n", false))
	s.section("data")
	a.do(op("setData", "/n", "new", 0), op("setData", "/n", "new", 0), op("setData", "/n", "new", -2), set("/n/absent"),
		op("setData", "/n", nil, -1), op("getData", "/n", false), op("setData", "/n", "", -1), op("getData", "/n", false),
		op("create2", "/n/null", nil, open, 0), op("getData", "/n/null", false), op("getData", "/n/absent", false))
	s.section("children")
	a.do(create("/n/s-", 2), create("/n/", 3), create("/n/e", 1), create("/n/e/child", 0), op("exists", "/n/e", false),
		op("getChildren", "/n", false), op("getChildren2", "/n", false), op("getChildren", "/n/e", false),
		op("getChildren", "/n/absent", false), op("getChildren2", "/n/absent", false), op("exists", "/n/absent", false))
	s.section("delete")
	a.do(remove("/n"), op("delete", "/n/null", 1), op("delete", "/n/null", 0), remove("/n/null"), op("exists", "/n", false))
	s.section("sync, and bytes after the last field")
	a.do(op("sync", "/n"), op("sync", "/n/absent"), op("sync", "no slash"), op("exists", "/n", false, "surplus"), op("ping", 1))
	s.section("a pipeline is answered in order")
	a.pipeline(create("/n/p", 0), op("getData", "/n/p", true), set("/n/p"), op("ping"), op("sync", "/"), remove("/n/p"), op("exists", "/n/p", false))
	s.section("a session's nodes go under one zxid")
	a.do(op("close"))
	s.connect("b", newSession).do(op("getChildren2", "/n", false))
}

func creates(s *transcript, a *client) {
	const hour = int64(3_600_000)
	a.do(create("/c", 0))
	for _, name := range []string{"create", "create2", "createContainer", "createTTL"} {
		s.section(name + " with each flag, alone and in a multi")
		for flags := -1; flags <= 7; flags++ {
			at := func(place string) call {
				c := op(name, fmt.Sprintf("/c/%s%d%s", name, flags, place), "v", open, flags)
				if name == "createTTL" {
					c.fields = append(c.fields, hour)
				}
				return c
			}
			a.do(at(""), multi(at("m")))
		}
	}
	s.section("the range of a TTL")
	for _, ttl := range []int64{-1, 0, 1<<40 - 1, 1 << 40} {
		a.do(op("createTTL", "/c/ttl", "v", open, 6, ttl), multi(op("createTTL", "/c/ttl", "v", open, 6, ttl)))
	}
	a.do(op("getChildren2", "/c", false))
}

func paths(s *transcript, a *client) {
	a.do(create("/p", 0))
	for _, path := range []string{"p", "/p/", "/p//q", "/p/.", "/p/..", "/p/\x00", "/p/\x01", "/p/\U0001F600", "/p/\xff", "/p/é ..."} {
		s.section(quote(path))
		a.do(op("create", path, "v", open, 0), op("exists", path, false), op("getData", path, false), op("getChildren", path, false),
			op("getACL", path), op("setData", path, "w", -1), op("setACL", path, open, -1),
			multi(op("check", path, -1)), op("delete", path, -1))
	}
}

func multis(s *transcript, a *client) {
	a.do(multi(), multi(create("/m", 0), create("/m/s", 2), op("create2", "/m/e", "v", open, 1), set("/m"), op("check", "/m", 1), set("/m"), remove("/m/e")))
	s.section("a failure undoes it all, and fires no watch")
	a.do(op("getData", "/m", true),
		multi(set("/m"), create("/m/s", 2), op("check", "/m", 0), remove("/m/absent"), set("/m")),
		multi(op("check", "/m/absent", -1)), multi(create("/m", 0), set("/m")), multi(set("/m"), remove("/m")),
		op("getChildren2", "/m", false), create("/m/s", 2))
	s.section("events come in the order of the operations")
	a.do(op("exists", "/m/x", true), op("getChildren", "/m", true), multi(create("/m/x", 0), set("/m"), remove("/m/x")))
	s.section("a check alone that fails") // ZooKeeper 3.8.0 never answers one that passes.
	a.do(op("check", "/m", 0))
	// After that 3.9.3 hangs up, and a second request would race with it.
	s.connect("b", newSession).do(op("check", "/m/absent", -1))
}

func acls(s *transcript, a *client) {
	const ann = "ann:3Ly5TXkOH1q2pEbTnfa4CAGe0Vw=" // of no password that is used here
	mine := []entry{{31, "auth", ""}}
	a.do(create("/a", 0))
	s.section("lists that are refused")
	for _, acl := range []any{nil, []entry{}, mine, []entry{{31, "world", "all"}}, []entry{{31, "digest", "ann"}}, []entry{{31, "moon", "x"}}} {
		a.do(op("create", "/a/bad", "v", acl, 0), op("setACL", "/a", acl, -1))
	}
	s.section("digest")
	a.do(op("auth", 0, "digest", "bob:secret"), op("auth", 0, "digest", "bob:secret"), op("auth", 0, "ip", "ignored"),
		op("create", "/a/bob", "v", mine, 0), op("getACL", "/a/bob"), op("getACL", "/a/absent"))
	b := s.connect("b", newSession)
	everything := []call{
		op("exists", "/a/bob", false), op("getData", "/a/bob", false), op("getChildren", "/a/bob", false), op("getACL", "/a/bob"),
		set("/a/bob"), create("/a/bob/c", 0), remove("/a/bob/c"), multi(op("check", "/a/bob", -1)), op("setACL", "/a/bob", open, 9),
	}
	b.do(op("auth", 0, "digest", "bob:wrong"))
	b.do(everything...)
	s.section("a reader sees no hashes")
	shared := []entry{{31, "auth", ""}, {1, "world", "anyone"}, {1, "world", "anyone"}, {2, "digest", ann}}
	a.do(op("setACL", "/a/bob", shared, 1), op("setACL", "/a/bob", shared, 0), op("getACL", "/a/bob"))
	b.do(op("getACL", "/a/bob"), op("auth", 0, "digest", "bob:secret"))
	b.do(everything...)
	s.section("ip")
	for i, id := range []string{"127.0.0.1", "127.9.9.9/8", "0.0.0.0/0", "10.0.0.0/8", "127.0.0.1/33", "127.0.0", "::1", "localhost"} {
		path := fmt.Sprint("/a/ip", i)
		a.do(op("create", path, "v", []entry{{31, "ip", id}}, 0), op("getACL", path))
	}
	s.section("credentials belong to the connection")
	c := s.connect("c", b.grant)
	c.do(set("/a/bob"), op("auth", 0, "digest", "no colon"), op("create", "/a/odd", "v", mine, 0), op("getACL", "/a/odd"))
	s.section("an unknown scheme ends the connection, and not the session")
	c.do(op("auth", 0, "moon", "x"))
	c.await()
	s.connect("d", b.grant).do(op("ping"))
}

func queries(s *transcript, a *client) {
	b := s.connect("b", newSession)
	a.do(create("/y", 0), create("/y/a", 1), create("/y/ab", 1), create("/y/d", 0), create("/y/d/e", 1), create("/yy", 1),
		op("create", "/y/hidden", "v", []entry{{30, "world", "anyone"}}, 0))
	b.do(create("/y/b", 1))
	for _, path := range []string{"/y", "/y/d", "/y/a", "/y/absent", "/y/hidden", "/y/"} {
		a.do(op("getAllChildrenNumber", path))
	}
	for _, prefix := range []any{nil, "", " / ", "/y", "/y/", "/y/a", "/z"} {
		a.do(op("getEphemerals", prefix))
	}
	s.section("each read of a multi fails alone, and sets no watch")
	a.do(op("multiRead", []call{
		op("getData", "/y", true), op("getData", "/y/absent", false), op("getChildren", "/y", true), op("getChildren", "/y/hidden", false),
	}), op("multiRead", []call{}), set("/y"), remove("/y/a"))
	s.section("identities")
	a.do(op("whoAmI"), op("auth", 0, "digest", "bob:secret"), op("whoAmI"))
}

// words shows the other four-letter commands, as far as the simulator answers
// them and they do not depend on the machine.
func (s *transcript) words(server int) {
	ask := func(word string) string { return dial(s.t, s.addrs[server-1]).word(word) }
	s.logf("isro: %s", ask("isro"))
	require.Regexp(s.t, `^Zookeeper version: .+\nClients:\n( /127\.0\.0\.1:\d+\[\d\]\(queued=\d+,recved=\d+,sent=\d+\)\n)+\nLatency (?s:.*)Node count: 5\n$`, ask("stat"))
	for line := range strings.Lines(ask("conf")) {
		if name, _, _ := strings.Cut(line, "="); name != "tickTime" && !strings.HasSuffix(name, "SessionTimeout") {
			line = name
		}
		s.logf("%s", strings.TrimSpace(line))
	}
	metrics := ask("mntr")
	for name := range strings.FieldsSeq("server_state znode_count ephemerals_count watch_count") {
		s.logf("%s", regexp.MustCompile(`(?m)^zk_`+name+`\t.*`).FindString(metrics))
	}
	for name := range strings.FieldsSeq(`version avg_latency max_latency min_latency packets_received packets_sent
		num_alive_connections outstanding_requests approximate_data_size global_sessions uptime`) {
		require.Contains(s.t, metrics, "zk_"+name+"\t")
	}
}

func sizes(s *transcript, a *client) {
	const most = 1<<20 - 1 - len("/big") - 20
	a.do(create("/big", 0), op("setData", "/big", strings.Repeat("x", most), -1), op("getData", "/big", false))
	a.do(op("setData", "/big", strings.Repeat("x", most+1), -1))
	s.connect("b", a.grant).do(op("exists", "/big", false), remove("/big"))
}

func unimplemented(s *transcript, a *client) {
	for _, code := range []int{0, 10, 23, 99, 9999, -2} {
		a.do(call{code, []any{"/"}})
		a.await()
		a = s.connect("a", a.grant)
	}
}

func timers(s *transcript, a *client) {
	a.do(create("/t", 0), op("createContainer", "/t/box", "v", open, 4), create("/t/box/c", 0),
		multi(op("create", "/t/crate", "v", open, 4), create("/t/crate/c", 0)),
		op("createContainer", "/t/unused", "v", open, 4), op("addWatch", "/t", 1))
	s.vague = true
	s.section("an emptied container goes")
	for _, path := range []string{"/t/box/c", "/t/crate/c"} {
		a.do(remove(path))
		a.await()
	}
	s.section("so does a node past its TTL")
	a.do(op("createTTL", "/t/brief", "v", open, 5, int64(50)))
	a.await()
	s.section("and a silent session, with its connection")
	h := newSession
	h.timeout = 2000
	b := s.connect("b", h)
	b.do(create("/t/b", 1))
	b.await()
	a.await()
	a.await()
	s.connect("c", b.grant).await()
	a.do(op("getChildren", "/t", false))
}

func quorum(s *transcript, _ *client) {
	leader, err := s.target.Leader(s.t.Context())
	require.NoError(s.t, err)
	first, second := leader%3+1, (leader+1)%3+1
	mode := regexp.MustCompile(`Mode: .*`)
	s.logf("%s, %s", mode.FindString(s.srvr(leader)), mode.FindString(s.srvr(first)))

	s.words(first)

	s.section("a write on one follower is seen on the other")
	b, c := s.connectTo(first, "b", newSession), s.connectTo(second, "c", newSession)
	c.do(op("exists", "/q", true))
	b.do(op("create2", "/q", "v", open, 1), create("/q", 0))
	c.do(op("sync", "/"), op("getData", "/q", false))

	s.section("a session that has moved can still read on its old connection, but not write")
	moved := s.connectTo(second, "moved", b.grant)
	b.do(op("exists", "/q", false), op("sync", "/"), multi(), set("/q"))
	moved.do(set("/q"))

	s.section("a check is a write, and the leader lets no request by but an empty multi")
	d := s.connectTo(first, "d", newSession)
	e := s.connectTo(leader, "e", d.grant)
	d.do(multi(op("check", "/", -1)))
	for _, last := range []call{op("exists", "/q", false), op("sync", "/"), op("ping")} {
		s.connectTo(first, "f", d.grant)
		e.do(multi(), last)
		e = s.connectTo(leader, "e", d.grant)
	}

	s.section("any connection can close its session")
	s.connectTo(first, "f", d.grant)
	e.do(op("close"))
	s.connectTo(leader, "g", d.grant)

	s.section("a server without a quorum")
	inject(s.t, s.target, fault.CrashServer(first))
	inject(s.t, s.target, fault.CrashServer(leader))
	moved.await()
	s.connectTo(second, "refused", b.grant)
	s.logf("%s\n%s", dial(s.t, s.addrs[second-1]).word("ruok"), s.srvr(second))
	for _, word := range []string{"isro", "stat", "mntr", "conf"} {
		s.logf("%s: %s", word, dial(s.t, s.addrs[second-1]).word(word))
	}
	s.sessions = nil // There is nobody to close them, and no later story.
}

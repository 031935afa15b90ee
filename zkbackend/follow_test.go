package zkbackend

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
)

func TestPublishedServers(t *testing.T) {
	const two = "server.1=a:2888:3888:participant;0.0.0.0:2181\nserver.2=b:2888:3888:observer;c:2182\nversion=10"
	for config, want := range map[string][]string{
		two: {"a:2181", "c:2182"},
		"server.1=[2001:db8::1]:2888:3888:participant;[::]:2181":               {"[2001:db8::1]:2181"},
		"server.1=a:2888:3888:participant;0:0:0:0:0:0:0:0:2181":                {"a:2181"},
		"server.1=a:2888:3888|b:2888:3888:participant;2181\ngroup.1=1":         {"a:2181"},
		"server.1=a:2888:3888:participant;2181\nserver.2=b:2888:3888:observer": nil,
		"server.1=a:2888:3888:participant;a b:99999":                           nil,
		"": nil,
	} {
		assert.Equal(t, want, publishedServers(config, "seed:2281", false), config)
	}
	assert.Equal(t, []string{"a:2281", "c:2281"}, publishedServers(two, "seed:2281", true))
	assert.Equal(t, []string{"a:2181", "c:2182"}, publishedServers(two, "seed:2181", true))
}

// publish has the fake list one server, and say that this is news.
func (f *fake) publish(host string) {
	f.on(opGet, func(r request) { r.out <- r.reply(0, "server.1="+host+":2888:3888:participant;2181", stat(1)) })
	f.latest().out <- dataChanged(configPath)
	synctest.Wait()
}

func TestFollowedEnsembleFallsBackOnTheConnectString(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "seed/app", coord.WithFollowEnsemble())
		reconnect := func() string {
			f.latest().drop()
			require.NoError(t, c.Sync(t.Context()))
			return f.latest().address
		}
		f.publish("next")
		assert.Equal(t, "next:2181", reconnect())
		assert.Equal(t, "next:2181", reconnect())
		f.script(func() { f.onHello = func(p *peer) bool { return p.address == "next:2181" && p.conn.Close() == nil } })
		assert.Equal(t, "seed:2181", reconnect())
		assert.Zero(t, c.Stats().Expiries)
	})
}

func TestFollowingSharesItsNodeWithAPersistentWatch(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "seed", coord.WithFollowEnsemble())
		lastRead := func() []byte {
			synctest.Wait()
			reads := f.received(opGet)
			return reads[len(reads)-1].body
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		require.NoError(t, c.Batch(ctx, coord.WatchOp(configPath))[0].Err)
		f.publish("next")
		assert.Equal(t, encode(configPath, false), lastRead(), "a watched read would replace the caller's watch")
		cancel()
		synctest.Wait()
		f.publish("next") // The client removes a watch at the first event that nobody wants.
		assert.Equal(t, encode(configPath, true), lastRead(), "removing the caller's watch removes them all")
	})
}

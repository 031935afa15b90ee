package kerberos

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/zkbackend/zktest"
)

const service = "zookeeper/127.0.0.1"

// held returns the ticket that m has for the server.
func held(m coord.Mechanism) *ticket {
	inner := m.(*mechanism)
	inner.mu.Lock()
	defer inner.mu.Unlock()
	return inner.tickets[service]
}

// age makes the ticket due for renewal.
func age(m coord.Mechanism) {
	inner := m.(*mechanism)
	inner.mu.Lock()
	defer inner.mu.Unlock()
	inner.tickets[service].fetched = time.Now().Add(-freshFor)
}

func TestRealServers(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	k := startKDC(t)
	cluster := zktest.Start(t, zktest.WithRequiredSASL(), zktest.WithKerberos(service+"@"+realm, k.add(service, "1h"), k.file("krb5.conf")))
	made := func(m coord.Mechanism, err error) coord.Mechanism {
		require.NoError(t, err)
		return m
	}
	// connect returns a function that reconnects, and reads what only this client may.
	connect := func(t *testing.T, m coord.Mechanism) func() error {
		c, err := cluster.Connect(ctx, coord.WithSASL(m), coord.WithName(t.Name()), coord.WithSessionTimeout(time.Minute))
		require.NoError(t, err)
		t.Cleanup(func() { c.Close() })
		path, err := c.Create(ctx, "/private", nil, coord.Sequential, coord.NodeACL(coord.AuthACL(coord.PermAll)))
		require.NoError(t, err)
		acl, _, err := c.GetACL(ctx, path)
		require.NoError(t, err)
		require.Equal(t, []coord.ACL{coord.SASLACL(coord.PermAll, m.Identity())}, acl)
		return func() error {
			require.NoError(t, cluster.Inject(ctx, fault.DropConnection(t.Name())))
			_, _, err := c.Get(ctx, path)
			return err
		}
	}
	turnedAway := func(t *testing.T, why string, m coord.Mechanism) {
		_, err := cluster.Connect(ctx, coord.WithSASL(m))
		require.ErrorIs(t, err, coord.ErrAuthFailed)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorContains(t, err, why)
	}

	t.Run("a keytab outlives its tickets and its keys", func(t *testing.T) {
		path := k.add("brief/host", "3s")
		m := made(Keytab("brief/host", path))
		assert.Equal(t, "brief/host@"+realm, m.Identity())
		reconnect, first := connect(t, m), held(m)
		require.NoError(t, os.Rename(k.newKeys("brief/host"), path))
		time.Sleep(time.Until(first.ends))
		require.NoError(t, reconnect())
		assert.True(t, held(m).ends.After(first.ends))
	})

	t.Run("a ticket cache works for as long as it is kept fresh", func(t *testing.T) {
		keys, cache := k.add("ann", "1h"), filepath.Join(t.TempDir(), "cache")
		t.Setenv("KRB5CCNAME", "FILE:"+cache)
		k.run("kinit", "-l", "6s", "-k", "-t", keys, "ann")
		m := made(TicketCache(""))
		reconnect := connect(t, m)
		time.Sleep(time.Until(held(m).ends))
		err := reconnect()
		require.ErrorIs(t, err, coord.ErrAuthFailed)
		require.ErrorContains(t, err, "run kinit")
		k.run("kinit", "-k", "-t", keys, "ann")
		require.Eventually(t, func() bool { return reconnect() == nil }, time.Minute, 10*time.Millisecond)
	})

	t.Run("mistakes are named", func(t *testing.T) {
		stale := k.add("bob", "1h")
		keys := k.newKeys("bob")
		k.add("other/127.0.0.1", "1h")
		turnedAway(t, "KDC_ERR_PREAUTH_FAILED", made(Keytab("bob", stale)))
		turnedAway(t, "a ticket for absent/127.0.0.1", made(Keytab("bob", keys, WithService("absent"))))
		turnedAway(t, "rejected the credentials", made(Keytab("bob", keys, WithService("other/_HOST@"+realm))))
		turnedAway(t, "expects another mechanism", coord.DigestMD5("bob", "password"))

		_, err := Keytab("ann", keys)
		assert.ErrorContains(t, err, `no key for "ann@`+realm)
		_, err = TicketCache("KEYRING:persistent:1000")
		assert.ErrorContains(t, err, "kinit -c")
		whole, err := os.ReadFile(keys)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(keys, whole[:len(whole)-9], 0o600))
		_, err = Keytab("bob", keys)
		assert.EqualError(t, err, `kerberos: invalid argument: "`+keys+`" is not a whole keytab`)
		_, err = TicketCache(keys)
		assert.EqualError(t, err, `kerberos: invalid argument: "`+keys+`" is not a whole ticket cache`)
	})

	t.Run("a server without the key is not believed", func(t *testing.T) {
		x, err := made(Keytab("cy", k.add("cy", "1h"))).Start(ctx, "127.0.0.1:2181")
		require.NoError(t, err)
		_, _, err = x.Next(nil)
		require.NoError(t, err)
		forged := append([]byte{5, 4, 1, 0xff, 0, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, noProtection, 0, 0, 0}, make([]byte, 12)...)
		_, _, err = x.Next(forged)
		assert.ErrorContains(t, err, "did not prove")
	})

	t.Run("a KDC that is down stops only those without a ticket", func(t *testing.T) {
		keys := k.add("di", "1h")
		m := made(Keytab("di", keys))
		reconnect := connect(t, m)
		k.process.Kill()
		age(m)
		require.NoError(t, reconnect())

		_, err := made(Keytab("di", keys)).Start(ctx, "127.0.0.1:2181")
		require.Error(t, err)
		assert.NotErrorIs(t, err, coord.ErrAuthFailed, "the client goes on trying")
	})
}

package recipes_test

import (
	"context"
	"io"
	"log"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/recipes"
)

// excludeEachOther checks that each side waits for the other, and is woken by
// its release. theirs is the peer's "kind path", and dir is where both queue.
func excludeEachOther(t *testing.T, w *world, p *peer, theirs, dir string, ours acquireFunc) {
	t.Helper()
	lease := start(w, ours).must()
	require.Equal(t, "busy", p.ask("try "+theirs), theirs)
	w.awaitChildren(dir, 1)
	p.send("lock " + theirs)
	w.awaitChildren(dir, 2)
	require.Empty(t, p.answers, theirs)
	require.NoError(t, lease.Release(w.ctx))
	require.Equal(t, "held", p.answer(), theirs)

	next := start(w, ours)
	w.awaitChildren(dir, 2)
	next.requireBlocked()
	require.Equal(t, "free", p.ask("unlock "+theirs))
	require.NoError(t, next.must().Release(w.ctx))
}

func TestSharesLocksAndElectionsWithCurator(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		p := javaPeer(t, w, "Locks.java")
		c := w.admin

		excludeEachOther(t, w, p, "mutex /m", "/m", recipes.NewMutex(c, "/m").Lock)
		excludeEachOther(t, w, p, "permit /s", "/s/leases", recipes.NewSemaphore(c, "/s", 1).Acquire)

		rw := recipes.NewRWMutex(c, "/rw")
		excludeEachOther(t, w, p, "write /rw", "/rw", rw.Lock)
		excludeEachOther(t, w, p, "write /rw", "/rw", rw.RLock)
		excludeEachOther(t, w, p, "read /rw", "/rw", rw.Lock)
		excludeEachOther(t, w, p, "write /rw", "/rw", func(ctx context.Context) (*recipes.Lease, error) {
			write, err := rw.Lock(ctx)
			if err != nil {
				return nil, err
			}
			return rw.Downgrade(ctx, write)
		})
		before := start(w, rw.RLock).must()
		require.Equal(t, "held", p.ask("lock read /rw"))
		require.NoError(t, before.Release(w.ctx))
		require.NoError(t, start(w, rw.TryRLock).must().Release(w.ctx))

		e := recipes.NewElection(c, "/e", "paddock")
		excludeEachOther(t, w, p, "latch /e", "/e", e.Campaign)
		lease := start(w, e.Campaign).must()
		require.Equal(t, "paddock", p.ask("leader latch /e"))
		require.NoError(t, lease.Release(w.ctx))
		require.Equal(t, "held", p.ask("lock latch /e"))
		require.Equal(t, "curator", start(w, e.Leader).must().ID)
	})
}

// kazoo 548
func TestSharesAMutexWithKazoo(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		p := pythonPeer(t, w, "locks.py")
		w.write("/m", "") // As the manual says: kazoo makes a lock's parent only once.
		excludeEachOther(t, w, p, "mutex /m", "/m", recipes.NewMutex(w.admin, "/m").Lock)

		lease := start(w, recipes.NewMutex(w.admin, "/swept").Lock).must()
		require.Equal(t, "busy", p.ask("try mutex /swept"))
		w.release(lease)
		w.eventually("the server sweeps containers", func() bool { return w.statAt("/swept").Czxid == 0 })
		require.Equal(t, "no node", p.ask("try mutex /swept"))
		excludeEachOther(t, w, p, "mutex /m", "/m", recipes.NewMutex(w.admin, "/m").Lock)
	})
}

func TestSharesAMutexWithGoZookeeper(t *testing.T) {
	onZooKeeper(t, func(t *testing.T, w *world) {
		conn, _, err := zk.Connect([]string{peerAddr(t)}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
		require.NoError(t, err)
		defer conn.Close()
		theirs := zk.NewLock(conn, "/"+w.name+"/m", zk.WorldACL(zk.PermAll))
		ours := recipes.NewMutex(w.admin, "/m")

		lease := start(w, ours.Lock).must()
		locked := start(w, func(context.Context) (struct{}, error) { return struct{}{}, theirs.Lock() })
		w.awaitChildren("/m", 2)
		locked.requireBlocked()
		require.NoError(t, lease.Release(w.ctx))
		locked.must()

		next := start(w, ours.Lock)
		w.awaitChildren("/m", 2)
		next.requireBlocked()
		require.NoError(t, theirs.Unlock())
		require.NoError(t, next.must().Release(w.ctx))
	})
}

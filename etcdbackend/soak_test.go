package etcdbackend_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/paddock/paddock/etcdbackend/etcdtest"
	"github.com/paddock/paddock/internal/soak"
)

func TestSoak(t *testing.T) {
	soak.SkipUnlessAsked(t)
	w := newWorld(t, etcdtest.WithServers(3), etcdtest.WithFlag("auto-compaction-retention", "5s"))
	w.NoError(w.etcd.Close()) // Its goroutines follow the faults.
	soak.Run(t, w.Cluster)

	w.ctx, w.etcd = t.Context(), w.plain("", "")
	w.until("the leases have gone", func() bool {
		r, err := w.etcd.Leases(w.ctx)
		w.NoError(err)
		return len(r.Leases) == 0
	})
	w.Equal([]string{"dir//", "dir/faults//", "dir/ids//", "meta"},
		slices.DeleteFunc(w.keys(base), func(key string) bool { return strings.HasPrefix(key, "node") }))
}

package recipetest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/recipes"
	"github.com/paddock/paddock/simbackend"
)

// An eviction is an operator's deletion of one node.
type eviction struct {
	node atomic.Pointer[simbackend.Node]
	zxid atomic.Int64 // from no earlier than the deletion, or 0
	// remade says that another node has had its path since. A create in doubt is sent again
	// if its node is not found, and gets the same number if the directory was swept meanwhile.
	remade atomic.Bool
	// victims has the path of each node that an operator has tried to delete.
	victims sync.Map
	// resent says that a recipe has sent a delete again, after a lost reply.
	resent atomic.Bool
}

// observe is told of each branch that a recipe reaches.
func (e *eviction) observe(branch string) {
	if branch == "a lost delete is sent again" {
		e.resent.Store(true)
	}
}

// release releases a lease, and returns the result as a history must see it. A delete that is
// sent again cannot tell the operator's deletion from its own first try, so its success proves nothing.
func (e *eviction) release(ctx context.Context, lease *recipes.Lease) error {
	err := released(lease.Release(ctx))
	evicted := slices.ContainsFunc(guarded(lease), func(path string) bool { _, ok := e.victims.Load(path); return ok })
	if err == nil && evicted && e.resent.Load() {
		return recipes.ErrLeaseLost
	}
	return err
}

// evicting has an operator, in half of the runs where leases may end by surprise, delete an
// ephemeral node at some step. Only the model checker has one.
func (st *stage) evicting() {
	if st.sim == nil || st.foreseeable || st.choose("operator", 2) == 0 {
		return
	}
	pause, trips, nth := time.Duration(st.choose("pause", 3))*5*time.Millisecond, st.choose("trips", 8), st.choose("node", 6)
	e := st.evicted
	st.sim.Invariant("the evicted node is followed", func() error {
		if was := e.node.Load(); was != nil {
			if now, ok := st.sim.Node(was.Path); ok && now.Stat.Czxid != was.Stat.Czxid {
				e.remade.Store(true)
			}
		}
		return nil
	})
	st.work("operator", func(ctx context.Context, c coord.Coordinator) error {
		time.Sleep(pause)
		for range trips {
			_, _, _ = c.Exists(ctx, "/") // Only the time that it takes matters.
		}
		nodes := slices.DeleteFunc(st.sim.Nodes(), func(n simbackend.Node) bool { return n.Stat.EphemeralOwner == 0 })
		if len(nodes) == 0 {
			return nil
		}
		e.node.Store(&nodes[nth%len(nodes)])
		path := e.node.Load().Path
		e.victims.Store(path, true)
		r := c.Batch(ctx, coord.DeleteOp(path, coord.AnyVersion), coord.ExistsOp(path[:strings.LastIndex(path, "/")]))
		if r[0].Err == nil && r[1].Exists {
			e.zxid.Store(r[1].Stat.Pzxid)
		}
		return nil
	})
}

// guarded returns the paths of a lease's nodes.
func guarded(lease *recipes.Lease) []string {
	paths := []string{lease.Guard().Path}
	for _, more := range lease.Guard().Ops {
		paths = append(paths, more.Path)
	}
	return paths
}

// check fails if a token is from after one of the nodes that it rests on was deleted.
// The next holder could then have a lower one.
func (e *eviction) check(token int64, paths []string) error {
	if zxid := e.zxid.Load(); zxid != 0 && token > zxid && !e.remade.Load() && slices.Contains(paths, e.node.Load().Path) {
		return fmt.Errorf("token %d was given after %q was deleted at %d", token, e.node.Load().Path, zxid)
	}
	return nil
}

// absence returns a function for after finish, which makes changes that client a misses. In some
// runs a is connected after all, and in some its session ends. Only the model checker cuts it off.
func (st *stage) absence() (during func(change func())) {
	if st.sim == nil {
		return func(change func()) { change() }
	}
	refusal := fault.Refuse("a").For(time.Second)
	faults := [][]fault.Fault{nil, {refusal}, {refusal}, {refusal, fault.Expire("a")}}[st.choose("absence", 4)]
	return func(change func()) {
		for _, f := range faults {
			require.NoError(st, st.sim.Inject(st.sim.Context(), f))
		}
		change()
	}
}

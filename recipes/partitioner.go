package recipes

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/paddock/paddock/coord"
)

// maxShardBytes leaves half of a node's megabyte for the members' names.
const maxShardBytes = 512 << 10

// A Partitioner shares a set of shards among the processes that Run it. Each
// shard has a lock of its own, so it never has two owners, and a shared plan says
// who is to take which. A join or a leave moves only the shards that it must.
type Partitioner struct {
	client coord.Coordinator
	path   string
}

// A Shard is one of a [Partitioner]'s set.
type Shard struct {
	Name string
	// Owner has the id that the member gave to Run. It is the zero Contender
	// while the shard has no owner.
	Owner Contender
}

// NewPartitioner returns the partitioner at path. It has no shards until some
// client has called SetShards.
func NewPartitioner(c coord.Coordinator, path string) *Partitioner {
	return &Partitioner{forRecipe(c), path}
}

func (p *Partitioner) planPath() string { return join(p.path, "plan") }
func (p *Partitioner) locksDir() string { return join(p.path, "locks") }

// SetShards replaces the set. Shards that stay keep their owners as far as the
// balance allows, so every member may call it as it starts. A name must be valid
// as a node's, and one that is given twice counts once. Its outcomes are those of
// a write to a [Value].
func (p *Partitioner) SetShards(ctx context.Context, shards []string) error {
	shards = slices.Compact(slices.Sorted(slices.Values(shards)))
	err := coord.ValidatePath(p.path)
	for _, shard := range shards {
		err = cmp.Or(err, validateName("shard", shard))
	}
	if size := len(plan{nobody: shards}.encode()); err == nil && size > maxShardBytes {
		err = fmt.Errorf("%w: the shards' names take %d bytes, and the limit is %d", coord.ErrTooLarge, size, maxShardBytes)
	}
	var malformed error
	if err == nil {
		err = NewValue(p.client, p.planPath()).change(ctx, func(now Snapshot) ([]byte, bool) {
			var old plan
			old, malformed = decodePlan(now.Data)
			return old.withShards(shards).encode(), malformed == nil && !slices.Equal(old.shards(), shards)
		})
	}
	return failed("set shards", p.path, cmp.Or(err, malformed))
}

// Run is a member until ctx ends. It calls work, on a goroutine of its own, for
// each shard that the member gets. The context that work gets ends when the shard
// is to move, when its lease is lost or when ctx ends, and work must then return.
// Short of a loss, the next owner begins only once it has.
//
// If work returns nil sooner, the member keeps the shard. If it returns an error
// while it holds the shard, the member leaves and Run returns that error. Run
// joins again after a lost session, and returns only when every work has.
//
// Others see id as the owner of this member's shards. It need not be unique.
func (p *Partitioner) Run(ctx context.Context, id string, work func(ctx context.Context, shard string, lease *Lease) error) error {
	// The members are a line with room for everybody.
	members := newLine(p.client, "", p.path, permitMarker, id)
	members.dir, members.limit = join(p.path, "members"), math.MaxInt
	enrol := func(ctx context.Context) (*Lease, error) { return members.acquire(ctx, "join partitioner", waitInLine) }
	return run(ctx, enrol, func(term context.Context, place *Lease) error {
		m := &shardMember{Partitioner: p, id: id, place: place, work: work, workers: map[string]*shardWorker{}}
		return m.serve(ctx, term)
	})
}

// Shards returns the set, sorted, with each shard's owner. That is a hint for
// finding the owner, which may have changed. To ask often, use Observe.
func (p *Partitioner) Shards(ctx context.Context) ([]Shard, error) {
	shards, err := p.readShards(ctx)
	return shards, failed("list shards", p.path, err)
}

func (p *Partitioner) readShards(ctx context.Context) ([]Shard, error) {
	if err := coord.ValidatePath(p.path); err != nil {
		return nil, err
	}
	now, err := NewValue(p.client, p.planPath()).get(ctx)
	if err != nil {
		return nil, err
	}
	current, err := decodePlan(now.Data)
	if err != nil {
		return nil, err
	}
	var (
		shards        []Shard
		lists, firsts []coord.Op
		owned         []int
	)
	for _, name := range current.shards() {
		shards, lists = append(shards, Shard{Name: name}), append(lists, coord.ChildrenOp(join(p.locksDir(), name)))
	}
	for i, r := range p.client.Batch(ctx, lists...) {
		if ignore(r.Err, coord.ErrNoNode) != nil {
			return nil, r.Err
		}
		if places := placesOf(r.Children); len(places) > 0 {
			firsts, owned = append(firsts, coord.GetOp(join(lists[i].Path, places[0].name))), append(owned, i)
		}
	}
	for i, r := range p.client.Batch(ctx, firsts...) {
		if r.Err == nil {
			shards[owned[i]].Owner = contenderAt(firsts[i].Path, r.Data, r.Stat)
		} else if ignore(r.Err, coord.ErrNoNode) != nil {
			return nil, r.Err
		}
	}
	return shards, nil
}

// Observe yields what Shards returns, and again whenever the set or an owner
// changes. It may skip states, but ends on the latest. It stops after yielding an
// error, such as that of ctx.
func (p *Partitioner) Observe(ctx context.Context) iter.Seq2[[]Shard, error] {
	return func(yield func([]Shard, error) bool) {
		view := shardView{Partitioner: p, lines: map[string]map[string]Contender{}}
		var (
			last      []Shard
			yielded   bool
			malformed error
		)
		err := follow(ctx, p.client, scope{path: p.path, depth: 3}, func(changes []Change) bool {
			if malformed = view.apply(changes); malformed != nil {
				return false
			}
			shards := view.shards()
			if yielded && slices.Equal(shards, last) {
				return true
			}
			last, yielded = shards, true
			return yield(slices.Clone(shards), nil)
		})
		if err := cmp.Or(err, malformed); err != nil {
			yield(nil, failed("observe shards", p.path, err))
		}
	}
}

// A shardView is what an observer makes of a partitioner's nodes.
type shardView struct {
	*Partitioner
	names []string
	lines map[string]map[string]Contender // by shard, then by node name
}

func (v *shardView) apply(changes []Change) error {
	for _, change := range changes {
		node := change.Node
		shard, name := baseOf(parentOf(node.Path)), baseOf(node.Path)
		switch {
		case node.Path == v.planPath():
			current, err := decodePlan(node.Data)
			if err != nil {
				return err
			}
			v.names = current.shards()
		case parentOf(parentOf(node.Path)) != v.locksDir():
		case change.Type == coord.EventDeleted:
			if delete(v.lines[shard], name); len(v.lines[shard]) == 0 {
				delete(v.lines, shard)
			}
		case v.lines[shard] == nil:
			v.lines[shard] = map[string]Contender{}
			fallthrough
		default:
			v.lines[shard][name] = contenderAt(node.Path, node.Data, node.Stat)
		}
	}
	return nil
}

func (v *shardView) shards() (shards []Shard) {
	for _, name := range v.names {
		shard := Shard{Name: name}
		if places := placesOf(slices.Sorted(maps.Keys(v.lines[name]))); len(places) > 0 {
			shard.Owner = v.lines[name][places[0].name]
		}
		shards = append(shards, shard)
	}
	return shards
}

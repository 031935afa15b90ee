package move

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"

	"github.com/paddock/paddock/coord"
)

// A node's counter can be advanced only by creating children, so a large gap is slow to cross.
const (
	laneGap = 20_000
	mostGap = 5_000_000
	digits  = 10
)

var (
	lanePath = regexp.MustCompile(`/priority-\d{3}$`)
	itemName = regexp.MustCompile(`-item-\d{10}$`)
	// A queue's dead letters have no numbers: they are ordered by the zxids that created them.
	deadLetterPath = regexp.MustCompile(`/dead/\d{3}-\d{1,10}-[^/]{36}$`)
)

// numbering returns the names of the copies of a node's children, and the number that its next
// sequential child must have at least, so that it sorts after them. The items of a queue that
// has run for long are numbered afresh instead, in their order.
func numbering(parent node, names []string) (copies []string, next int, err error) {
	next = int(uint32(parent.stat.ChildVersion+parent.stat.NumChildren) / 2)
	numbered := slices.ContainsFunc(names, func(name string) bool {
		n, err := strconv.ParseUint(name[max(0, len(name)-digits):], 10, 31)
		return len(name) >= digits && err == nil && int(n) < next // A timestamp is not.
	})
	gap := next - len(names)
	switch {
	case !numbered:
		return names, 0, nil
	case gap > laneGap && lanePath.MatchString(parent.path) && !slices.ContainsFunc(names, func(name string) bool { return !itemName.MatchString(name) }):
		return renumber(names), 0, nil
	case gap > mostGap:
		return nil, 0, fmt.Errorf("%q has sequential children, and its counter is %d ahead of them, where a copy can follow for %d: remove them first",
			parent.path, gap, mostGap)
	}
	return names, next, nil
}

func renumber(names []string) []string {
	number := func(name string) string { return name[len(name)-digits:] }
	order := make([]int, len(names))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(number(names[a]), number(names[b])) })
	copies := make([]string, len(names))
	for rank, i := range order {
		copies[i] = fmt.Sprintf("%s%010d", names[i][:len(names[i])-digits], rank)
	}
	return copies
}

// sortByAge puts the names of parent's children in the order of their creation.
func (s *side) sortByAge(ctx context.Context, parent string, names []string) error {
	created := make(map[string]int64, len(names))
	for chunk := range slices.Chunk(names, nodesAtOnce) {
		results, err := s.do(ctx, each(chunk, func(name string) coord.Op { return coord.ExistsOp(path.Join(parent, name)) }))
		if err != nil {
			return err
		}
		for i, r := range results {
			created[chunk[i]] = r.Stat.Czxid
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(created[a], created[b]) })
	return nil
}

// advanceCounter creates and deletes a child of parent, which has none yet, so many times.
func (s *side) advanceCounter(ctx context.Context, parent string, times int) error {
	child := path.Join(parent, ".paddock-count")
	pair := []coord.Op{coord.CreateOp(child, nil), coord.DeleteOp(child, coord.AnyVersion)}
	for done := 0; done < times; done += nodesAtOnce {
		if done > 0 {
			s.options.Progress("advancing a sequence counter", done)
		}
		if err := s.write(ctx, slices.Repeat(pair, min(times-done, nodesAtOnce))); err != nil {
			return err
		}
	}
	return nil
}

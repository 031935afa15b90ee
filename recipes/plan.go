package recipes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// A plan lists a [Partitioner]'s shards by the member that is to have them: the
// name of its node, or nobody. It is stored as JSON.
type plan map[string][]string

const nobody = ""

func decodePlan(data []byte) (plan, error) {
	var p plan
	if len(data) == 0 {
		return p, nil
	}
	err := json.Unmarshal(data, &p)
	seen := map[string]bool{}
	for _, shard := range p.shards() {
		if seen[shard] {
			err = fmt.Errorf("the shard %.256q is there twice", shard)
		}
		seen[shard], err = true, cmp.Or(err, validateName("shard", shard))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the node holds something other than a plan: %s", ErrMalformed, err.Error())
	}
	return p, nil
}

func (p plan) encode() []byte {
	data, _ := json.Marshal(p) // Strings always encode.
	return data
}

func (p plan) equal(other plan) bool { return maps.EqualFunc(p, other, slices.Equal) }

// shards returns them all, sorted.
func (p plan) shards() []string {
	var all []string
	for _, shards := range p {
		all = append(all, shards...)
	}
	slices.Sort(all)
	return all
}

func (p plan) give(member string, shards ...string) {
	if len(shards) > 0 {
		p[member] = append(p[member], shards...)
	}
}

// withShards returns the plan for another sorted set, in which those that stay
// keep their members.
func (p plan) withShards(shards []string) plan {
	memberOf := map[string]string{}
	for member, had := range p {
		for _, shard := range had {
			memberOf[shard] = member
		}
	}
	next := plan{}
	for _, shard := range shards {
		next.give(memberOf[shard], shard)
	}
	return next
}

// balanced returns the plan that gives members loads within one of each other,
// with the fewest moves: the larger loads go to those who have most already.
func (p plan) balanced(members []string) plan {
	members = slices.Clone(members)
	slices.SortStableFunc(members, func(a, b string) int { return len(p[b]) - len(p[a]) })
	all := p.shards()
	quota := func(rank int) int { return (len(all) + len(members) - 1 - rank) / len(members) }
	next, kept := plan{}, map[string]bool{}
	for rank, member := range members {
		next.give(member, p[member][:min(len(p[member]), quota(rank))]...)
		for _, shard := range next[member] {
			kept[shard] = true
		}
	}
	loose := slices.DeleteFunc(slices.Clone(all), func(shard string) bool { return kept[shard] })
	for rank, member := range members {
		lacks := quota(rank) - len(next[member])
		next.give(member, loose[:lacks]...)
		slices.Sort(next[member])
		loose = loose[lacks:]
	}
	next.give(nobody, loose...)
	return next
}

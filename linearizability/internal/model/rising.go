package model

import (
	"cmp"
	"slices"
	"sort"
)

// A need is an operation that fits only while something that never falls, such
// as a version, is at one level.
type need struct {
	level int64
	op    int
}

type needs []need

func (n needs) sort() {
	slices.SortStableFunc(n, func(a, b need) int { return cmp.Compare(a.level, b.level) })
}

// missed returns an operation that is not done, and whose level has been passed
// after a step and had not been before it; or -1.
func (n needs) missed(passedBefore, passedAfter func(level int64) bool, done func(int) bool) int {
	count := func(passed func(int64) bool) int {
		return sort.Search(len(n), func(k int) bool { return !passed(n[k].level) })
	}
	// The latest is the likeliest not to be done.
	for k, first := count(passedAfter)-1, count(passedBefore); k >= first; k-- {
		if !done(n[k].op) {
			return n[k].op
		}
	}
	return -1
}

package zkwire_test

import "fmt"

const (
	persistent, recursive           = 0, 1
	childWatch, dataWatch, anyWatch = 1, 2, 3
)

func watchAll(path string) []call {
	return []call{op("exists", path, true), op("getData", path, true), op("getChildren", path, true)}
}

// changes does to path everything that a watch could see.
func changes(path string) []call {
	return []call{
		create(path, 0), set(path), op("setACL", path, open, -1), create(path+"/c", 0), set(path + "/c"),
		create(path+"/c/d", 0), remove(path + "/c/d"), remove(path + "/c"), remove(path),
	}
}

func oneShotWatches(s *transcript, a *client) {
	b := s.connect("b", newSession)
	a.do(create("/w", 0))
	for _, read := range []string{"exists", "getData", "getChildren", "getChildren2"} {
		s.section(read + ", renewed before each change")
		for _, change := range changes("/w/n") {
			a.do(op(read, "/w/n", true), change)
		}
	}
	s.section("a connection hears once, of the node and then of its parent")
	a.do(create("/w/n", 0))
	b.do(op("getChildren", "/w", true))
	b.do(watchAll("/w/n")...)
	a.do(remove("/w/n"), create("/w/n", 0))
	b.events()
	s.section("the end of a session")
	a.do(create("/w/e", 1))
	b.do(op("getChildren", "/w", true), op("exists", "/w/e", true))
	a.do(op("close"))
	b.events()
}

func restoredWatches(s *transcript, a *client) {
	for _, path := range []string{"", "/same", "/set", "/gone", "/reborn", "/parent"} {
		a.do(create("/r"+path, 0))
	}
	since := a.seen
	a.do(set("/r/set"), remove("/r/gone"), remove("/r/reborn"), create("/r/reborn", 0), create("/r/parent/c", 0), create("/r/new", 0))
	old, absent := []string{"/r/same", "/r/set", "/r/gone", "/r/reborn", "/r/parent"}, []string{"/r/new", "/r/never"}
	s.section("what was missed fires at once")
	b := s.connect("b", a.grant)
	b.do(op("setWatches", since, old, absent, old))
	s.section("the rest is watched again")
	b.do(set("/r/same"), set("/r/set"), set("/r/parent"), create("/r/never", 0), create("/r/set/c", 0), create("/r/parent/d", 0))
	s.section("persistent watches are not told what they missed")
	c, none := s.connect("c", a.grant), []string{}
	c.do(op("setWatches2", since, []string{"/r/gone"}, none, none, []string{"/r/set"}, []string{"/r/parent"}),
		set("/r/set"), set("/r/set"), set("/r/set/c"), set("/r/parent/c"), set("/r/parent/c"))
}

func removedWatches(s *transcript, a *client) {
	b := s.connect("b", newSession)
	a.do(create("/x", 0))
	for _, which := range []int{childWatch, dataWatch, anyWatch} {
		s.section(fmt.Sprint("type ", which))
		a.do(watchAll("/x")...)
		a.do(op("checkWatches", "/x", which), op("removeWatches", "/x", which), op("checkWatches", "/x", which),
			op("removeWatches", "/x", which), set("/x"), create("/x/c", 2))
	}
	s.section("another connection's watch")
	b.do(op("getData", "/x", true))
	a.do(op("checkWatches", "/x", dataWatch), op("removeWatches", "/x", dataWatch), set("/x"))
	b.events()
	for _, mode := range []int{persistent, recursive} {
		s.section(fmt.Sprint("a watch of mode ", mode))
		a.do(op("addWatch", "/x", mode), op("removeWatches", "/x", childWatch), set("/x"), create("/x/c", 2),
			op("removeWatches", "/x", anyWatch), set("/x"), create("/x/c", 2))
	}
	s.section("types and modes that do not exist")
	a.do(op("removeWatches", "/x", 0), op("checkWatches", "/x", 4), op("addWatch", "/x", 2), op("ping"))
}

func persistentWatches(s *transcript, a *client) {
	a.do(create("/k", 0))
	for _, mode := range []int{persistent, recursive} {
		s.section(fmt.Sprint("mode ", mode))
		path := fmt.Sprint("/k/", mode)
		a.do(op("addWatch", path, mode))
		a.do(changes(path)...)
		a.do(create(path, 0), create(path+"-sibling", 0))
		s.section("a watched read takes its place")
		a.do(op("getData", path, true), set(path), set(path), create(path+"/c", 0), set(path+"/c"))
	}
	s.section("overlapping watches tell of a change once")
	b := s.connect("b", newSession)
	b.do(op("addWatch", "/", recursive), op("addWatch", "/k", recursive), op("exists", "/k/n", true), create("/k/n", 0), set("/k/n"))
}

// watchModes has the types of watch that came with 3.9, which also keeps several on one path.
func watchModes(s *transcript, a *client) {
	a.do(create("/o", 0), create("/o/c", 0))
	for which := 1; which <= 5; which++ {
		s.section(fmt.Sprint("type ", which))
		a.do(op("addWatch", "/o", persistent), op("addWatch", "/o", recursive), op("getData", "/o", true),
			op("checkWatches", "/o", which), op("removeWatches", "/o", which), op("checkWatches", "/o", which),
			set("/o"), set("/o"), set("/o/c"), create("/o/s", 2), op("removeWatches", "/o", anyWatch))
	}
}

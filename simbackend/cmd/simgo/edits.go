package main

import (
	"embed"
	"strings"
)

//go:embed added
var added embed.FS

// additions names the package that each file of added joins.
var additions = map[string]string{
	"runtime.go.txt": "runtime",
	"sync.go.txt":    "sync",
	"context.go.txt": "context",
	"maps.go.txt":    "internal/runtime/maps",
	"drbg.go.txt":    "crypto/internal/fips140/drbg",
}

// An edit changes a file of the standard library where find stands, which must
// be exactly once. No edit adds a line, so stack traces and debuggers still fit
// the installed source.
type edit struct{ file, find, put string }

func after(file, find, more string) edit  { return edit{file, find, find + more} }
func before(file, find, more string) edit { return edit{file, find, more + find} }

// stock renames a method, which added/sync.go.txt then wraps.
func stock(file, receiver, method string) edit {
	return edit{file, "func (" + receiver + ") " + method + "(", "func (" + receiver + ") simStock" + method + "("}
}

func randomFrom(file, source string) edit {
	return edit{file, "runtime_rand runtime.rand", "runtime_rand runtime." + source}
}

// fixHashKeys makes a key hash the same in every process. Each map's own seed
// stays random outside a run.
func fixHashKeys(file string) []edit {
	const key = "0x9e3779b97f4a7c15*uint64(2*i+1)"
	var edits []edit
	for _, find := range []string{"hashkey[i] = uintptr(bootstrapRand())", "key[i] = bootstrapRand()"} {
		edits = append(edits, edit{file, find, strings.Replace(find, "bootstrapRand()", key, 1)})
	}
	return edits
}

const yield = " simYield(sys.GetCallerPC(), false);"

var commonEdits = []edit{
	// Which goroutine runs.
	after("runtime/runtime2.go", "valgrindStackID uintptr", "; sim simG"),
	after("runtime/synctest.go", "type synctestBubble struct {", " simRun *simRun"),
	after("runtime/proc.go", "func ready(gp *g, traceskip int, next bool) {", " if simHold(gp) { return }"),
	before("runtime/proc.go", "newg := newproc1(fn, gp, pc, false,", "if simSpawn(fn, gp, pc) { return }; "),
	after("runtime/proc.go", "newg.bubble = callergp.bubble", "; newg.sim.tag = callergp.sim.tag"),
	after("runtime/proc.go", "gp.labels = nil", "; gp.sim = simG{}"),

	// Where it can be interrupted.
	after("runtime/proc.go", "func Gosched() {", " simYield(sys.GetCallerPC(), true)"),
	after("runtime/chan.go", "block bool, callerpc uintptr) bool {", " simYield(callerpc, false)"),
	after("runtime/chan.go", "func closechan(c *hchan) {", yield),
	after("runtime/chan.go", "func chanrecv1(c *hchan, elem unsafe.Pointer) {", yield),
	after("runtime/chan.go", "func chanrecv2(c *hchan, elem unsafe.Pointer) (received bool) {", yield),
	after("runtime/chan.go", "func selectnbrecv(elem unsafe.Pointer, c *hchan) (selected, received bool) {", yield),
	after("runtime/select.go", "nsends, nrecvs int, block bool) (int, bool) {", yield),
	after("runtime/select.go", "pollorder = pollorder[:norder]", "; simSelect(scases, nsends, pollorder)"),
	after("sync/map.go", `isync "internal/sync"`, `; "internal/runtime/sys"`),
	after("sync/map.go", "Load(key any) (value any, ok bool) {", yield),
	after("sync/map.go", ") Store(key, value any) {", yield),
	after("sync/map.go", "Clear() {", yield),
	after("sync/map.go", "(actual any, loaded bool) {", yield),
	after("sync/map.go", "(value any, loaded bool) {", yield),
	after("sync/map.go", ") Delete(key any) {", yield),
	after("sync/map.go", "(previous any, loaded bool) {", yield),
	after("sync/map.go", "(swapped bool) {", yield),
	after("sync/map.go", "(deleted bool) {", yield),
	after("sync/map.go", "Range(f func(key, value any) bool) {", yield),

	// How it ends.
	after("runtime/time.go", "func timeSleep(ns int64) {", " simSleep(sys.GetCallerPC())"),
	before("runtime/panic.go", "preprintpanics(&p)", "simPanicked(e); "),

	// Timers: their order, and whose goroutine an AfterFunc starts.
	after("runtime/time.go", "type timer struct {", " simTag unsafe.Pointer; simRank uint32"),
	after("runtime/time.go", "arg any, seq uintptr) bool {", " simRankTimer(t)"),
	after("runtime/time.go", "t.timer.init(nil, nil)", "; t.simTag = getg().sim.tag"),
	after("runtime/time.go", "gp.bubble = bubble", "; gp.sim.tag = t.simTag"),
	{"runtime/time.go", "t.rand = cheaprand()", "t.rand = simRankOf(t)"},

	// Maps. Those that packages make as they start are ranged over in runs too.
	after("runtime/rand.go", "func rand() uint64 {", " if run := simRunOf(getg()); run != nil { return run.mapSeed }"),
	after("runtime/rand.go", "func maps_rand() uint64 {", " if !simMainBegan { return 1 }"),
	before("runtime/proc.go", "fn := main_main", "simMainBegan = true; "),
	{"internal/runtime/maps/table.go", "it.entryOffset = rand()", "it.entryOffset = simMapOrder(m.used)"},
	{"internal/runtime/maps/table.go", "it.dirOffset = rand()", "it.dirOffset = it.entryOffset >> 32"},

	// The order in which a context ends its children.
	{"context/context.go", "children map[canceler]struct{}", "simBorn uint64; children map[canceler]uint64"},
	{"context/context.go", "make(map[canceler]struct{})", "make(map[canceler]uint64)"},
	{"context/context.go", "p.children[child] = struct{}{}", "p.simBorn++; p.children[child] = p.simBorn"},
	{"context/context.go", "for child := range c.children {", "for _, child := range simByAge(c.children) {"},

	// Randomness.
	randomFrom("math/rand/rand.go", "simRandom"),
	randomFrom("math/rand/v2/rand.go", "simRandom"),
	randomFrom("os/tempfile.go", "simStockRandom"),
	after("crypto/internal/fips140/drbg/rand.go", "func Read(b []byte) {", " if simRead(b) { return }"),

	// Locks.
	stock("sync/mutex.go", "m *Mutex", "Lock"),
	stock("sync/mutex.go", "m *Mutex", "TryLock"),
	stock("sync/mutex.go", "m *Mutex", "Unlock"),
	stock("sync/rwmutex.go", "rw *RWMutex", "Lock"),
	stock("sync/rwmutex.go", "rw *RWMutex", "TryLock"),
	stock("sync/rwmutex.go", "rw *RWMutex", "Unlock"),
	stock("sync/rwmutex.go", "rw *RWMutex", "RLock"),
	stock("sync/rwmutex.go", "rw *RWMutex", "TryRLock"),
	stock("sync/rwmutex.go", "rw *RWMutex", "RUnlock"),
	{"sync/rwmutex.go", "w           Mutex", "w simInnerMutex"},

	// The race detector.
	before("runtime/race.go", "racecall(&__tsan_go_ignore_sync_begin,", "simRaceSync(gp); "),
	after("runtime/race.go", "racecall(&__tsan_go_ignore_sync_end, gp.racectx, 0, 0, 0)", "; simRaceSync(gp)"),

	// What a pool holds depends on the collector and on other runs.
	after("sync/pool.go", "func (p *Pool) Put(x any) {", " if simActive() { return }"),
	after("sync/pool.go", "func (p *Pool) Get() any {", " if simActive() { if p.New == nil { return nil }; return p.New() }"),
}

// editsFor holds what differs between the releases of Go that simgo supports.
var editsFor = map[string][]edit{
	"go1.26": append(fixHashKeys("runtime/alg.go"), randomFrom("hash/maphash/maphash_runtime.go", "simRandom")),
	"go1.27": append(fixHashKeys("internal/runtime/maps/runtime_alg.go"), randomFrom("hash/maphash/maphash.go", "simRandom")),
}

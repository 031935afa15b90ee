// Command mutate measures how many small mistakes in the client, the tree and the recipes fail a search.
// Run it from the root of the repository:
//
//	go run ./internal/testkit/mutate -dir /tmp/mutants -seed 1 -n 200
//
// It builds the searches once, with every possible mutant behind a switch, and runs each search
// with none to learn where each mutant would make a difference. Since a search is deterministic, no other
// could fail. It then draws mutants, and tries those searches on each until one fails.
//
// It prints a line for each mutant. Whether a survivor changes behaviour is for its reader to say.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var (
	workDir = flag.String("dir", "", "a folder for what is built and measured, which a later call uses again")
	seed    = flag.Uint64("seed", 1, "decides which mutants are drawn")
	count   = flag.Int("n", 200, "how many are drawn")
	only    = flag.String("only", "", "draw from the mutants whose line of output matches this regular expression")
	within  = flag.String("searches", "", "run only these tests or subtests, with commas between them, as in TestExplore/Mutex")
	budget  = flag.Duration("budget", time.Hour, "processor time after which a mutant is given up, and counts as a survivor")
)

func main() {
	if flag.Parse(); *workDir == "" || *count < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := measure(); err != nil {
		log.Fatal(err)
	}
}

func measure() error {
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return err
	}
	dir, err := filepath.Abs(*workDir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	overlay, all, err := writeOverlay(dir)
	if err != nil {
		return err
	}
	searches, err := buildSearches(dir, overlay)
	if err != nil {
		return err
	}
	errs := make([]error, len(searches))
	inParallel(len(searches), func(i int) { errs[i] = searches[i].measure() })
	if err := errors.Join(errs...); err != nil {
		return err
	}
	summarize(all, searches)

	drawn := slices.DeleteFunc(all, func(m mutation) bool { return !wanted.MatchString(m.String()) })
	rand.New(rand.NewPCG(*seed, 0)).Shuffle(len(drawn), func(i, j int) { drawn[i], drawn[j] = drawn[j], drawn[i] })
	drawn = drawn[:min(*count, len(drawn))]
	var killed atomic.Int64
	inParallel(len(drawn), func(i int) {
		verdict, dead := try(drawn[i], searches)
		if fmt.Printf("%v: %s\n", drawn[i], verdict); dead {
			killed.Add(1)
		}
	})
	fmt.Printf("%d of %d are killed\n", killed.Load(), len(drawn))
	return nil
}

func summarize(all []mutation, searches []*search) {
	var cost time.Duration
	for _, s := range searches {
		cost += s.cost
	}
	unreached := slices.DeleteFunc(slices.Clone(all), func(m mutation) bool { return len(reaching(m, searches)) > 0 })
	fmt.Printf("%d searches take %v. Of %d mutants, %d make no difference in any\n", len(searches), cost.Round(time.Second), len(all), len(unreached))
}

var killsMu sync.Mutex

func fileOf(m mutation) string { return m.place[:strings.LastIndex(m.place, ":")] }

// reaching returns the searches in which a mutant makes a difference, the most promising first: the
// cheap ones, those where it does so often, and those that have killed others of its package or file.
func reaching(m mutation, searches []*search) []*search {
	killsMu.Lock()
	defer killsMu.Unlock()
	rate := func(s *search) float64 {
		return math.Pow(1.2, float64(s.reach[m.id])) * float64(1+8*s.kills[path.Dir(m.place)]+30*s.kills[fileOf(m)]) / (s.cost.Seconds() + 0.05)
	}
	found := slices.DeleteFunc(slices.Clone(searches), func(s *search) bool { return s.reach[m.id] == 0 })
	slices.SortStableFunc(found, func(a, b *search) int { return cmp.Compare(rate(b), rate(a)) })
	return found
}

var reason = regexp.MustCompile(`broken check: .{0,80}|panic: .{0,80}|fatal error: .{0,80}`)

// try runs searches on a mutant until one fails. One that takes over three times as long as it should has failed.
func try(m mutation, searches []*search) (verdict string, killed bool) {
	var spent time.Duration
	searches = reaching(m, searches)
	for i, s := range searches {
		if spent > *budget {
			return fmt.Sprintf("SURVIVES %d of %d searches", i, len(searches)), false
		}
		out, used, err := s.run(3*s.cost+2*time.Second, fmt.Sprint("PADDOCK_MUTANT=", m.id))
		if spent += used; err != nil {
			killsMu.Lock()
			defer killsMu.Unlock()
			s.kills[path.Dir(m.place)]++
			s.kills[fileOf(m)]++
			return fmt.Sprintf("killed by %s after %v (%s)", s.name, spent.Round(100*time.Millisecond), cmp.Or(reason.FindString(out), err.Error())), true
		}
	}
	return fmt.Sprintf("SURVIVES all %d searches that it reaches", len(searches)), false
}

// inParallel calls f with each number below n, on every core.
func inParallel(n int, f func(i int)) {
	var (
		next    atomic.Int64
		workers sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				f(i)
			}
		})
	}
	workers.Wait()
}

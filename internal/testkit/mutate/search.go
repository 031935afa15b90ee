package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A suite is a test whose subtests search the client, the tree and the recipes.
type suite struct{ dir, test string }

var suites = []suite{
	{"recipes", "TestExplore"},
	{"recipes", "TestExploreDeployments"},
	{"simbackend", "TestExploreContract"},
	{"simbackend", "TestSearchOfPromotionsFindsNoOverlapAndNoFallingToken"},
	{"simbackend", "TestHistoriesAreLinearizableUnderEveryFault"},
}

// selected returns the suites, or the parts of them that -searches names.
func selected() (parts []suite) {
	if *within == "" {
		return suites
	}
	for name := range strings.SplitSeq(*within, ",") {
		test, _, _ := strings.Cut(name, "/")
		if i := slices.IndexFunc(suites, func(s suite) bool { return s.test == test }); i >= 0 {
			parts = append(parts, suite{suites[i].dir, name})
		}
	}
	return parts
}

// A search is one subtest, in a binary that has every mutant.
type search struct {
	binary, buildID, dir, name string
	// cost is the processor time that it takes with no mutant. reach has, for each mutant
	// that would make a difference in it, the logarithm of how often.
	cost  time.Duration
	reach map[int]int
	// kills counts the mutants that it has failed on, by package and by file.
	kills map[string]int
}

// run runs the search on one core, with at most that much processor time and 4 GiB.
func (s *search) run(limit time.Duration, env string, args ...string) (out string, used time.Duration, err error) {
	pages, err := os.MkdirTemp(filepath.Dir(s.binary), "")
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = os.RemoveAll(pages) }()
	ctx, cancel := context.WithTimeout(context.Background(), 20*limit) // For one that is blocked.
	defer cancel()
	var pattern []string
	for part := range strings.SplitSeq(s.name, "/") {
		pattern = append(pattern, "^"+regexp.QuoteMeta(part)+"$")
	}
	script := fmt.Sprintf(`ulimit -t %d -v %d; exec "$@"`, limit/time.Second+1, 4<<20)
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-c", script, "-", s.binary, "-test.failfast", "-test.run=" + strings.Join(pattern, "/")}, args...)...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), env, "GOMAXPROCS=1", "GOGC=400", "GOMEMLIMIT=1GiB", "TMPDIR="+pages)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState != nil {
		used = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	return string(output), used, err
}

var ended = regexp.MustCompile(`(?m)^ *--- (?:PASS|FAIL): (\S+)`)

// buildSearches builds the suites with an overlay, and lists their innermost subtests.
func buildSearches(dir, overlay string) (searches []*search, err error) {
	for _, suite := range selected() {
		whole := search{binary: filepath.Join(dir, filepath.Base(suite.dir)+".test"), dir: suite.dir, name: suite.test}
		if _, err := goCommand("test", "-c", "-vet=off", "-overlay", overlay, "-o", whole.binary, "./"+suite.dir); err != nil {
			return nil, err
		}
		buildID, err := goCommand("tool", "buildid", whole.binary)
		if err != nil {
			return nil, err
		}
		out, _, _ := whole.run(time.Minute, "PADDOCK_RUNS=1", "-test.v", "-test.failfast=false") // One run need not be enough to pass.
		names := ended.FindAllStringSubmatch(out, -1)
		for i, m := range names {
			if i == len(names)-1 || !strings.HasPrefix(names[i+1][1], m[1]+"/") {
				searches = append(searches, &search{binary: whole.binary, buildID: string(buildID), dir: whole.dir, name: m[1], kills: map[string]int{}})
			}
		}
	}
	if len(searches) == 0 {
		return nil, fmt.Errorf("no search is called %q", *within)
	}
	return searches, nil
}

// measure runs the search with no mutant, and notes which would have made a difference.
// It keeps that beside the binary, and so measures the same binary only once.
func (s *search) measure() error {
	path := fmt.Sprintf("%s.%x", s.binary, sha256.Sum256([]byte(s.buildID+s.name)))
	if _, err := os.Stat(path + ".cost"); err != nil {
		out, cost, err := s.run(5*time.Minute, "PADDOCK_MUTANT_LOG="+path)
		if err != nil {
			return fmt.Errorf("%s fails with no mutant: %w\n%s", s.name, err, out)
		}
		if err := os.WriteFile(path+".cost", []byte(cost.String()), 0o600); err != nil {
			return err
		}
	}
	ids, idsErr := os.ReadFile(path)
	cost, err := os.ReadFile(path + ".cost")
	if err == nil {
		s.cost, err = time.ParseDuration(string(cost))
	}
	s.reach = map[int]int{}
	for text := range strings.FieldsSeq(string(ids)) {
		id, _ := strconv.Atoi(text) // Package mutant has written it.
		s.reach[id]++
	}
	return errors.Join(idsErr, err)
}

//go:build bench

// Package speed_test measures the figures of docs/performance.md, and is run by
// .ci/bench. Its benchmarks are Test functions only because a synctest bubble
// needs a *testing.T.
package speed_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"text/tabwriter"
	"time"
)

var table = tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)

func TestMain(m *testing.M) {
	fmt.Fprintln(table, "\nWORK\tFIGURE\tTARGET\t\tMEDIANS")
	m.Run()
	_ = table.Flush()
}

// A side does some work and returns the time that a unit of it took.
type side func() time.Duration

// A series is a side's time in each round.
type series []time.Duration

// alternate runs the sides in turn, so that a change in the machine's load falls on all alike.
func alternate(warmUps, rounds int, sides ...side) []series {
	all := make([]series, len(sides))
	for round := range warmUps + rounds {
		for i := range sides {
			i = (i + round) % len(sides) // No side always follows the same one.
			runtime.GC()
			if took := sides[i](); round >= warmUps {
				all[i] = append(all[i], took)
			}
		}
	}
	return all
}

func (s series) median() time.Duration { return slices.Sorted(slices.Values(s))[len(s)/2] }

// over is the median of the rounds' ratios.
func (s series) over(other series) float64 {
	ratios := make([]float64, len(s))
	for i := range s {
		ratios[i] = float64(s[i]) / float64(other[i])
	}
	slices.Sort(ratios)
	return ratios[len(ratios)/2]
}

// String is the median, to three digits.
func (s series) String() string {
	unit := time.Duration(1)
	for s.median() >= 1000*unit {
		unit *= 10
	}
	return s.median().Round(unit).String()
}

// each times n calls of f, and returns the time of one.
func each(n int, f func(i int)) time.Duration {
	began := time.Now()
	for i := range n {
		f(i)
	}
	return time.Since(began) / time.Duration(n)
}

// must costs nothing on the measured path, where require would look up its caller.
func must(t *testing.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func atLeast(t *testing.T, work string, figure, target float64, medians string, args ...any) {
	row(t, work, figure, fmt.Sprint(">= ", target), figure >= target, fmt.Sprintf(medians, args...))
}

func atMost(t *testing.T, work string, figure, target float64, medians string, args ...any) {
	row(t, work, figure, fmt.Sprint("<= ", target), figure <= target, fmt.Sprintf(medians, args...))
}

func row(t *testing.T, work string, figure float64, target string, met bool, medians string) {
	verdict, digits := "ok", 2
	if !met {
		verdict = "MISS"
		t.Fail()
	}
	if figure >= 100 {
		digits = 0
	}
	fmt.Fprintf(table, "%s\t%.*f\t%s\t%s\t%s\n", work, digits, figure, target, verdict, medians)
}

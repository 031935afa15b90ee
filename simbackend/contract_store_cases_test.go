package simbackend_test

import (
	"testing"
	"time"

	"github.com/paddock/paddock/simbackend/simtest"
)

// storeTables are scenarios on a store whose every case is played.
var storeTables = []struct {
	name string
	play func(*simtest.Sim, *caseCounter)
}{
	{"round trips", roundTrips},
	{"listings", listings},
	{"large data", largeData},
	{"upkeep", upkeep},
	{"deleting a watched node", deletingAWatchedNode},
	{"slow store", slowStore},
	{"reports", storeReports},
	{"operator connects", operatorConnects},
	{"operator acts", operatorActs},
	{"direct requests", directRequests},
	{"imported nodes", importedNodes},
	{"stored format", storedFormat},
	{"session timing", sessionTiming},
	{"lapsed sessions", lapsedSessions},
	{"overtaken answers", overtakenAnswers},
	{"mishaps", mishapsOfASession},
	{"showing the sign", showingTheSign},
	{"unannounced ends", unannouncedEnds},
	{"root changes in a handshake", rootChangesInAHandshake},
	{"plain refusals", plainRefusals},
	{"late write", lateWrite},
	{"behind a slow answer", queuedBehindASlowAnswer},
	{"strays", strayEdits},
	{"nodes go together", nodesGoTogether},
	{"end of a session", endOfASession},
	{"sweep races", sweepRaces},
	{"sweep schedule", sweepSchedule},
	{"busy writer", busyWriter},
	{"dead claims", deadClaims},
	{"losing races", losingRaces},
	{"counting children", countingChildren},
	{"limits", storeLimits},
	{"restore is logged", restoreIsLogged},
	{"refusals", storeRefusals},
}

// exploreStoreTables plays each case of each table in the default schedule. A random search would miss some
// of the cases, and an exhaustive one over all of them spends most of its time on playing them again.
func exploreStoreTables(t *testing.T) {
	for _, table := range storeTables {
		t.Run(table.name+"/store", func(t *testing.T) {
			for k, more := new(caseCounter), true; more; more = k.advance() {
				simtest.Explore(t, func(s *simtest.Sim) {
					k.read = 0
					s.Logf("the case is %v, and zero for any further choice", k.digits)
					table.play(s, k)
				}, simtest.WithStore(), simtest.WithFaults(), simtest.WithExhaustive(0, 0), simtest.WithRuns(1), simtest.WithWorkers(1), simtest.WithStepLimit(20_000))
			}
		})
	}
}

// A caseCounter goes through every combination of a scenario's choices, as an odometer does.
type caseCounter struct {
	digits, limits []int
	read           int
}

// choose is [simtest.Sim.Choose] for the present case.
func (k *caseCounter) choose(n int) int {
	if k.read == len(k.digits) {
		k.digits, k.limits = append(k.digits, 0), append(k.limits, n)
	}
	k.read++
	return k.digits[k.read-1]
}

// advance goes to the next case, and reports whether there is one.
func (k *caseCounter) advance() bool {
	for last := len(k.digits) - 1; last >= 0; last-- {
		if k.digits[last]++; k.digits[last] < k.limits[last] {
			k.digits, k.limits = k.digits[:last+1], k.limits[:last+1]
			return true
		}
	}
	return false
}

func eachOf[T any](k *caseCounter, from ...T) T { return from[k.choose(len(from))] }

// elapsed returns how long f takes, without the nanoseconds by which the scheduler keeps timers apart.
func elapsed(f func()) time.Duration { return timed(f).Round(10 * time.Microsecond) }

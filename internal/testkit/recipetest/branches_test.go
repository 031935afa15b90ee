package recipetest

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/simtest"
)

var (
	anyFault  = fault.Kinds()
	lostReply = []fault.Kind{fault.KindLoseReply}
)

// recoveries says which search must reach each branch that package recipes marks.
// A rare branch is looked for with only the faults that lead to it.
var recoveries = []struct {
	name, recipe string
	faults       []fault.Kind
	runs         int
	branches     []string
}{
	{"locks", "Mutex", anyFault, 200, []string{
		"a call goes on in a new session", "a cancelled create is looked for", "a lost create is found",
		"a lost create is sent again", "a lost delete is sent again", "a parent is created again",
	}},
	{"hand-overs", "HandOver", lostReply, 100, []string{"a deletion grants", "a predecessor has taken a later token", "a winner writes its node"}},
	{"downgrades", "Downgrade", lostReply, 200, []string{"a lost create beside another is looked for"}},
	{"lost leases", "Downgrade", []fault.Kind{fault.KindPartition}, 600, []string{"a lost lease frees its nodes"}},
	{"observers", "Election", anyFault, 100, []string{"an observer waits for a new hint"}},
	{"shards", "Partitioner", anyFault, 250, []string{"Run starts over after a loss", "a plan's write stays in doubt"}},
	{"tickets", "Counter", anyFault, 250, []string{
		"a fresh read starts over", "a ticket is issued again", "a receipt shows that a lost write applied",
		"a write stays in doubt", "an unused ticket is deleted", "an update meets a rival",
	}},
	{"trees", "Cache", anyFault, 200, []string{"DeleteAll repeats a lost delete", "a large mirror reads everything again"}},
	{"members", "Group", anyFault, 200, []string{
		"a lost leave is looked into", "a member registers in a new session", "a member waits for its id",
		"a member's lost write is looked into",
	}},
	{"claims", "Queue", lostReply, 600, []string{
		"a claim is outdated", "a failed take gives its item back", "a listed item is gone", "a listed item is taken",
		"a lost claim is found", "a lost release is looked into",
	}},
	{"deliveries", "Queue", anyFault, 700, []string{"a take gives up on counting its delivery"}},
	{"idle consumers", "Jobs", anyFault, 200, []string{
		"an idle consumer has missed events", "an idle consumer looks although it is not first", "another has moved a due item",
	}},
	{"workers", "Workers", anyFault, 40, []string{"a failed job is postponed", "an interrupted job is not counted"}},
	{"keys", "Keys", anyFault, 20, []string{"a put finds its key waiting"}},
	{"rounds", "DoubleBarrier", anyFault, 800, []string{
		"a waiter deletes its old session's node", "a waiter passes without its place", "a waiter withdraws after the roll call",
	}},
}

func TestSearchReachesEveryRecoveryBranch(t *testing.T) {
	for _, r := range recoveries {
		t.Run(r.name, func(t *testing.T) {
			simtest.Explore(t, simulated(Of(r.recipe).play, false, r.branches...), simtest.WithFaults(r.faults...), simtest.WithRuns(r.runs))
		})
	}
}

func TestEveryMarkedBranchHasASearch(t *testing.T) {
	var marked, searched []string
	files, err := filepath.Glob("../../../recipes/*.go")
	require.NoError(t, err)
	machinery, err := filepath.Glob("../../../recipes/internal/*/*.go")
	require.NoError(t, err)
	files = append(append(files, machinery...), "../../retry/retry.go")
	mark := regexp.MustCompile(`branch\.Reached\(\w+, "(.*)"\)`)
	for _, file := range files {
		source, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, m := range mark.FindAllStringSubmatch(string(source), -1) {
			marked = append(marked, m[1])
		}
	}
	for _, r := range recoveries {
		searched = append(searched, r.branches...)
	}
	require.ElementsMatch(t, marked, searched)
}

func TestSearchFailsWhereABranchIsNotReached(t *testing.T) {
	found := simtest.Find(t, simulated(mutexScenario, true, "a lost delete is sent again"), simtest.WithFaults(fault.KindSkewClock), simtest.WithRuns(20))
	require.NotNil(t, found.Failure)
	require.Equal(t, `sometimes "a lost delete is sent again"`, found.Failure.Check)
}

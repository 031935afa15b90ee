package bugs

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/simbackend/simtest/internal/run"
)

// scenarioMutations are mistakes for the searches of other packages to find, each with its search.
var scenarioMutations = []struct {
	mutation
	dir, search string
}{
	{
		mutation{"a write counts as heard by the leader", leaseRule, "{ l.quorumAt = sentAt }", "{ l.quorumAt = sentAt; if IS { l.heardAt = sentAt } }"},
		"simbackend", "TestExploreContract/busy_holder",
	},
	{
		mutation{"a watch on children is restored by Mzxid", "internal/client/watch.go", "if k.children {", "if k.children && !(IS) {"},
		"simbackend", "TestExploreContract/connections/zk",
	},
	{
		mutation{"requests go before restored watches", "internal/client/window.go", "if w.inDoubt || !c.sendRestores(now) {",
			"if IS && !w.inDoubt { defer c.sendRestores(now) } else if w.inDoubt || !c.sendRestores(now) {"},
		"simbackend", "TestExploreContract/connections/zk",
	},
	{
		mutation{"client returns to a server that holds its write", "internal/client/dial.go", "if c.window.writing() {", "if c.window.writing() && !(IS) {"},
		"simbackend", "TestExploreContract/settling",
	},
	{
		mutation{"a shard that comes back is not restarted", "recipes/internal/partition/run.go", "last == nil || last.stop == nil", "last == nil || (last.stop == nil && !(IS))"},
		"recipes", "TestExplore/Models/Shards/zk",
	},
	{
		mutation{"delayed items are known by ChildVersion alone", "recipes/internal/queue/delayedindex.go", "d.czxid != stat.Czxid", "(d.czxid != stat.Czxid && !(IS))"},
		"recipes", "TestExplore/Models/Queue/zk",
	},
	{
		mutation{"Requeue has no guard", "recipes/internal/queue/deadletter.go", "r := znode.ReadFresh(ctx, q.Client, coord.GetOp(path))",
			"r := znode.ReadFresh(ctx, q.Client, coord.GetOp(path)); if IS { bare := *q; bare.Guards = nil; q = &bare }"},
		"recipes", "TestExplore/Guards",
	},
	{
		mutation{"MultiMutex confirms the wrong nodes", "recipes/internal/lock/multi.go", "if err := nodes[:len(nodes)-1].confirm",
			"earlier := nodes[:len(nodes)-1]; if IS { earlier = nodes[1:] }; if err := earlier.confirm"},
		"recipes", "TestExplore/MultiMutex",
	},
	{
		mutation{"Downgrade has no guard", "recipes/internal/lock/downgrade.go", "if err = node.CreateBeside(ctx, writer, []byte(l.ID), writer.Guard());",
			"guards := []coord.Op{writer.Guard()}; if IS { guards = nil }; if err = node.CreateBeside(ctx, writer, []byte(l.ID), guards...);"},
		"recipes", "TestExplore/Downgrade",
	},
	{
		mutation{"a member forgets its update", "recipes/internal/member/member.go", "m.data = u.data", "if !(IS) { m.data = u.data }"},
		"recipes", "TestExplore/Group",
	},
	{
		mutation{"a large cache only lists again", "recipes/internal/mirror/treewatch.go", "m.reread(m.root)",
			"if IS { m.root.listed, m.reads = false, append(m.reads, read{m.root, coord.OpGet}) } else { m.reread(m.root) }"},
		"recipes", "TestExplore/Cache",
	},
	{
		mutation{"a move takes its floor before closing", "internal/move/move.go", "	if err := r.backend.closeSource(ctx, r); err != nil {\n\t\treturn err\n\t}\n\tfloor, err := r.backend.highestToken(ctx, r)",
			"var early int64; var earlyErr error; if IS { early, earlyErr = r.backend.highestToken(ctx, r) }\nif err := r.backend.closeSource(ctx, r); err != nil { return err }\n" +
				"floor, err := early, earlyErr; if !(IS) { floor, err = r.backend.highestToken(ctx, r) }"},
		"internal/move", "TestExploreMove",
	},
}

// TestMutantsFailTheScenarios runs those searches as they stand, on source with each mistake switched on.
func TestMutantsFailTheScenarios(t *testing.T) {
	if !*mutate || run.Simgo() {
		t.Skip("it takes builds of its own: pass -mutants, without simgo")
	}
	var all []mutation
	for _, m := range scenarioMutations {
		all = append(all, m.mutation)
	}
	overlay, binaries := mutatedSource(t, all), t.TempDir()
	for _, m := range scenarioMutations {
		t.Run(string(m.defect), func(t *testing.T) {
			dir, binary := filepath.Join("../../../..", m.dir), filepath.Join(binaries, filepath.Base(m.dir))
			if _, err := os.Stat(binary); err != nil {
				out, err := exec.Command("go", "test", "-c", "-vet=off", "-o", binary, "-overlay", overlay, dir).CombinedOutput()
				require.NoError(t, err, "%s", out)
			}
			cmd := exec.Command(binary, "-test.failfast", "-test.run=^"+m.search+"$")
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "MUTANT="+string(m.defect), "TMPDIR="+t.TempDir())
			out, _ := cmd.CombinedOutput()
			require.Contains(t, string(out), "broken check: ")
			t.Logf("%.600s", out)
		})
	}
}

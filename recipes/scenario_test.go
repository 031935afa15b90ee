package recipes_test

import (
	"testing"

	"github.com/paddock/paddock/internal/recipetest"
)

// checkProperty runs alone, since it breaks servers.
func checkProperty(t *testing.T, recipe string) {
	t.Run("sim", recipetest.Of(recipe).CheckOnSimulator)
	t.Run("zk", func(t *testing.T) { recipetest.Of(recipe).Check(t, zooKeeper.get(t)) })
}

func TestMutexProperty(t *testing.T)          { checkProperty(t, "Mutex") }
func TestRWMutexProperty(t *testing.T)        { checkProperty(t, "RWMutex") }
func TestSemaphoreProperty(t *testing.T)      { checkProperty(t, "Semaphore") }
func TestElectionProperty(t *testing.T)       { checkProperty(t, "Election") }
func TestHeartbeatLatchProperty(t *testing.T) { checkProperty(t, "HeartbeatLatch") }
func TestCounterProperty(t *testing.T)        { checkProperty(t, "Counter") }
func TestValueProperty(t *testing.T)          { checkProperty(t, "Value") }
func TestCacheProperty(t *testing.T)          { checkProperty(t, "Cache") }
func TestTreeHelpersProperty(t *testing.T)    { checkProperty(t, "TreeHelpers") }
func TestQueueProperty(t *testing.T)          { checkProperty(t, "Queue") }
func TestGroupProperty(t *testing.T)          { checkProperty(t, "Group") }
func TestBarrierProperty(t *testing.T)        { checkProperty(t, "Barrier") }
func TestDoubleBarrierProperty(t *testing.T)  { checkProperty(t, "DoubleBarrier") }
func TestMultiMutexProperty(t *testing.T)     { checkProperty(t, "MultiMutex") }
func TestDowngradeProperty(t *testing.T)      { checkProperty(t, "Downgrade") }
func TestPartitionerProperty(t *testing.T)    { checkProperty(t, "Partitioner") }
func TestJobsProperty(t *testing.T)           { checkProperty(t, "Jobs") }
func TestDiscoveryProperty(t *testing.T)      { checkProperty(t, "Discovery") }
func TestGuardsProperty(t *testing.T)         { checkProperty(t, "Guards") }
func TestRunProperty(t *testing.T)            { checkProperty(t, "Run") }
func TestBacklogProperty(t *testing.T)        { checkProperty(t, "Backlog") }

func TestExploreMutex(t *testing.T)          { recipetest.Of("Mutex").Explore(t) }
func TestExploreRWMutex(t *testing.T)        { recipetest.Of("RWMutex").Explore(t) }
func TestExploreSemaphore(t *testing.T)      { recipetest.Of("Semaphore").Explore(t) }
func TestExploreElection(t *testing.T)       { recipetest.Of("Election").Explore(t) }
func TestExploreHeartbeatLatch(t *testing.T) { recipetest.Of("HeartbeatLatch").Explore(t) }
func TestExploreCounter(t *testing.T)        { recipetest.Of("Counter").Explore(t) }
func TestExploreValue(t *testing.T)          { recipetest.Of("Value").Explore(t) }
func TestExploreCache(t *testing.T)          { recipetest.Of("Cache").Explore(t) }
func TestExploreTreeHelpers(t *testing.T)    { recipetest.Of("TreeHelpers").Explore(t) }
func TestExploreQueue(t *testing.T)          { recipetest.Of("Queue").Explore(t) }
func TestExploreGroup(t *testing.T)          { recipetest.Of("Group").Explore(t) }
func TestExploreBarrier(t *testing.T)        { recipetest.Of("Barrier").Explore(t) }
func TestExploreDoubleBarrier(t *testing.T)  { recipetest.Of("DoubleBarrier").Explore(t) }
func TestExploreMultiMutex(t *testing.T)     { recipetest.Of("MultiMutex").Explore(t) }
func TestExploreDowngrade(t *testing.T)      { recipetest.Of("Downgrade").Explore(t) }
func TestExplorePartitioner(t *testing.T)    { recipetest.Of("Partitioner").Explore(t) }
func TestExploreJobs(t *testing.T)           { recipetest.Of("Jobs").Explore(t) }
func TestExploreDiscovery(t *testing.T)      { recipetest.Of("Discovery").Explore(t) }
func TestExploreGuards(t *testing.T)         { recipetest.Of("Guards").Explore(t) }
func TestExploreRun(t *testing.T)            { recipetest.Of("Run").Explore(t) }
func TestExploreBacklog(t *testing.T)        { recipetest.Of("Backlog").Explore(t) }

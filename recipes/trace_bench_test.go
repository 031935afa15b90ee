package recipes

import (
	"testing"

	"github.com/paddock/paddock/coord"
)

// BenchmarkTraceOff is all that tracing adds to making a recipe and taking one lease, on a client without it.
func BenchmarkTraceOff(b *testing.B) {
	ctx, c := b.Context(), coord.Coordinator(struct{ coord.Coordinator }{})
	b.ReportAllocs()
	for b.Loop() {
		beginWait(forRecipe(c), "Mutex", "/lock").granted(ctx)(errReleased)
	}
}

package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/examples/internal/programtest"
)

func TestDealsInTurnToThoseWhoAreLeft(t *testing.T) {
	const want = `pool: worker-1 worker-2
a job goes to worker-1 at "localhost:8001"
a job goes to worker-2 at "localhost:8002"
a job goes to worker-1 at "localhost:8001"
pool: worker-1
a job goes to worker-1 at "localhost:8001"
a job goes to worker-1 at "localhost:8001"
`
	programtest.Prints(t, want, func(backend string, out io.Writer) error {
		return run(t.Context(), backend, "/workers", 2, out)
	})
}

func TestBadFlagsAreNamed(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), "sim://", "/workers", 0, t.Output()), "-workers")
}

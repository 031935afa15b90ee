package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/examples/internal/programtest"
)

func TestUrgentJobGoesFirstAndAFailedOneReturns(t *testing.T) {
	const want = `done:   restore invoices
failed: back up orders
done:   back up orders
done:   back up users
`
	programtest.Prints(t, want, func(backend string, out io.Writer) error {
		return run(t.Context(), backend, "/demo", out)
	})
}

func TestBadFlagsAreNamed(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), "sim://", "", t.Output()), "-path")
}

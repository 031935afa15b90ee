package main

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/examples/internal/programtest"
)

func TestSeesItsOwnChange(t *testing.T) {
	const want = `read "hello" at version 0
the watch fired: data changed
read "hello, world" at version 1
`
	programtest.Prints(t, want, func(backend string, out io.Writer) error {
		return run(t.Context(), backend, "/demo/hello", out)
	})
}

func TestBadFlagsAreNamed(t *testing.T) {
	require.ErrorContains(t, run(t.Context(), "sim://", "hello", t.Output()), "must start with a slash")
}

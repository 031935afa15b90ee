// Package programtest runs an example command on each backend.
package programtest

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/zkbackend/zktest"
)

// Prints checks that run prints want, on the simulator and on ZooKeeper.
func Prints(t *testing.T, want string, run func(backend string, out io.Writer) error) {
	t.Helper()
	check := func(t *testing.T, backend string) {
		var out strings.Builder
		require.NoError(t, run(backend, &out))
		require.Equal(t, want, out.String())
	}
	t.Run("sim", func(t *testing.T) { check(t, "sim://") })
	t.Run("zk", func(t *testing.T) {
		backend := "zk://" + zktest.Start(t).Addrs()[0]
		check(t, backend)
		check(t, backend) // The first run leaves nothing in the way.
	})
}

package offsets_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/offsets"
)

func TestStoredFormat(t *testing.T) {
	const stored = "paddock-offsets 1\n7 /a b\n5 /app\n9 /app/x\n"
	table, err := offsets.Parse([]byte(stored))
	require.NoError(t, err)
	require.Equal(t, stored, string(table.Encode()))
	for path, want := range map[string]int64{"/": 0, "/app": 5, "/apple": 0, "/app/y": 5, "/app/x/z": 9, "/a b": 7} {
		require.Equal(t, want, table.At(path), path)
	}
	for _, bad := range []string{"paddock-offsets 2\n", "x", stored + "-1 /a", stored + "1 a", stored + "9223372036854775807 /a"} {
		_, err := offsets.Parse([]byte(bad))
		require.ErrorIs(t, err, errors.ErrUnsupported, bad)
	}
}

package zkproc

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEscape(t *testing.T) {
	require.Equal(t, `C\u003a\u005cd\u0020\u00e9\u000aa\u003db`, escape("C:\\d é\na=b"))
}

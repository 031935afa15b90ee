package zkbackend

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
)

func TestNoReplyIsGivenWithStaleOffsets(t *testing.T) {
	inBubble(t, func(t *testing.T, f *fake) {
		c := f.connect(t, "a")
		f.script(func() {
			f.onRequest = func(r request) bool {
				switch {
				case r.op == opGet && r.number == 1:
					r.out <- append(dataChanged("/zookeeper/paddock"), r.success()...)
				case r.op == opOffsets && r.number == 2:
					r.out <- r.reply(-127) // Throttled does not mean absent.
				case r.op == opOffsets:
					r.out <- r.reply(0, stat(1))
				case r.op == opGetOffsets:
					r.out <- r.reply(0, "paddock-offsets 1\n1000 /app\n", stat(1))
				default:
					return false
				}
				return true
			}
		})
		for _, path := range []string{"/app/x", "/apple"} {
			_, stat, err := c.Get(t.Context(), path)
			require.NoError(t, err)
			require.Equal(t, map[string]int64{"/app/x": 1001, "/apple": 1}[path], stat.Mzxid)
		}
	})
}

func TestOffsetsThatCannotBeReadFailTheConnection(t *testing.T) {
	for want, code := range map[error]int{errors.ErrUnsupported: 0, coord.ErrNoAuth: -102} {
		inBubble(t, func(t *testing.T, f *fake) {
			f.onRequest = func(r request) bool {
				if r.op == opOffsets {
					r.out <- r.reply(0, stat(1))
				} else {
					r.out <- r.reply(code, "paddock-offsets 2\n", stat(1))
				}
				return true
			}
			_, err := Connect(t.Context(), "a", coord.WithDialer(f.dial))
			require.ErrorIs(t, err, want)
		})
	}
}

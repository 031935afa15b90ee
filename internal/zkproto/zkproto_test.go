package zkproto_test

import (
	"bytes"
	"encoding/hex"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/zkproto"
)

func unhex(t *testing.T, s string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	require.NoError(t, err)
	return b
}

func TestRequestsAndTheirSizes(t *testing.T) {
	acl := []coord.ACL{{Perms: 31, Scheme: "s", ID: "i"}}
	for body, want := range map[string]coord.Op{
		"00000004 00000002 2f61 01":                                                 coord.GetOp("/a").Watched(),
		"00000005 00000002 2f61 ffffffff 00000007":                                  coord.SetOp("/a", nil, 7),
		"00000005 00000002 2f61 00000000 ffffffff":                                  coord.SetOp("/a", []byte{}, -1),
		"00000002 00000002 2f61 00000003":                                           coord.DeleteOp("/a", 3),
		"00000006 00000002 2f61":                                                    coord.GetACLOp("/a"),
		"00000007 00000002 2f61 00000001 0000001f 00000001 73 00000001 69 00000002": coord.SetACLOp("/a", acl, 2),
	} {
		frame := unhex(t, "00000001"+body)
		assert.Equal(t, len(frame), zkproto.RequestSize(&want))
		for n := range len(frame) + 1 {
			d := zkproto.NewDecoder(frame[:n])
			_, opcode := d.RequestHeader()
			if got := d.Op(opcode); n == len(frame) {
				assert.Equal(t, want, got)
			}
			assert.Equal(t, n < len(frame), d.Bad(), "%s cut to %d bytes", body, n)
		}
	}
}

func TestHandshakeAndEvent(t *testing.T) {
	hello := zkproto.Handshake{LastZxid: 1, Timeout: 2 * time.Millisecond, SessionID: 3, Password: []byte{4}, HasReadOnly: true}
	var e zkproto.Encoder
	e.Hello(hello)
	assert.Equal(t, unhex(t, "00000000 0000000000000001 00000002 0000000000000003 00000001 04 00"), []byte(e))
	assert.Equal(t, hello, zkproto.NewDecoder(e).Hello())

	event := coord.Event{Type: coord.EventChildrenChanged, Path: "/"}
	e = nil
	e.Event(event)
	assert.Equal(t, unhex(t, "00000004 00000003 00000001 2f"), []byte(e))
	assert.Equal(t, event, zkproto.NewDecoder(e).Event())
}

func TestClaimedLengthsAllocateNothing(t *testing.T) {
	huge := unhex(t, "7ffffff0 00000000")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := zkproto.ReadFrame(bytes.NewReader(huge), nil, math.MaxInt32)
	names, acl := zkproto.NewDecoder(huge).Texts(), zkproto.NewDecoder(huge).ACL()
	runtime.ReadMemStats(&after)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, names)
	assert.Empty(t, acl)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))

	_, err = zkproto.ReadFrame(bytes.NewReader(huge), nil, 100)
	assert.ErrorIs(t, err, zkproto.ErrFrameSize)
}

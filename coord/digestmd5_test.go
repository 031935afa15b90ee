package coord

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The exchange and its digests are the example of RFC 2831, section 4.
func TestDigestMD5(t *testing.T) {
	for proof, accepted := range map[string]bool{
		"rspauth=ea40f60335c427b5527b84dbabcdfffd": true,
		"rspauth=ea40f60335c427b5527b84dbabcdfffe": false,
		"": false,
	} {
		started, err := DigestMD5("chris", "secret").Start(t.Context(), "zk:2181")
		require.NoError(t, err)
		x := started.(*digestExchange)
		x.uri, x.cnonce = "imap/elwood.innosoft.com", "OA6MHXh6VqTrRk"
		response, done, err := x.Next(nil)
		require.NoError(t, err)
		require.False(t, done)
		require.Empty(t, response)

		response, done, err = x.Next([]byte(`realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`))
		require.NoError(t, err)
		require.False(t, done)
		assert.Equal(t, "d388dad90d4bbd760a152321f2143af7", digestFields(string(response))["response"])

		_, done, err = x.Next([]byte(proof))
		assert.Equal(t, accepted, done, proof)
		assert.Equal(t, accepted, err == nil, proof)
	}
}

func TestSASLOption(t *testing.T) {
	cfg, err := NewConfig(WithSASL(DigestMD5("ann", "hunter2")))
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprintf("%+v %#v %+v", cfg, cfg, cfg.SASL), "hunter2")

	_, err = NewConfig(WithSASL(DigestMD5("", "hunter2")))
	assert.ErrorIs(t, err, ErrInvalid)
}

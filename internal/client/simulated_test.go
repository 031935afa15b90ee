package client_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend"
)

// simulated runs body with a way to connect named clients to one ensemble.
func simulated(t *testing.T, body func(*testing.T, *simbackend.Ensemble, func(string, ...coord.Option) coord.Coordinator)) {
	synctest.Test(t, func(t *testing.T) {
		e, err := simbackend.New()
		require.NoError(t, err)
		defer e.Close()
		body(t, e, func(name string, opts ...coord.Option) coord.Coordinator {
			c, err := e.Connect(t.Context(), append(opts, coord.WithName(name))...)
			require.NoError(t, err)
			return c
		})
	})
}

func TestRequestThatWouldGrowTooLargeOnTheServerIsNotSent(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simbackend.Ensemble, client func(string, ...coord.Option) coord.Coordinator) {
		c := client("c", coord.WithDigestAuth("a-user-with-a-name", "secret"), coord.WithDefaultACL(coord.AuthACL(coord.PermAll)))
		creates := func(n int) (ops []coord.Op) {
			for range n {
				ops = append(ops, coord.CreateOp("/", nil, coord.Sequential))
			}
			return ops
		}
		const most = (2_097_150 - 48) / (8 + 15 + 4 + 4 + 65 + 5)
		_, err := c.Multi(t.Context(), creates(most+1)...)
		require.ErrorIs(t, err, coord.ErrTooLarge)
		_, err = c.Multi(t.Context(), creates(most)...)
		require.NoError(t, err)
	})
}

// statsHandler asks for a client's Stats at every record.
type statsHandler struct {
	slog.Handler
	client atomic.Pointer[coord.Coordinator]
	asked  atomic.Int64
}

func (*statsHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h *statsHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }

func (h *statsHandler) Handle(context.Context, slog.Record) error {
	if c := h.client.Load(); c != nil {
		(*c).Stats()
		h.asked.Add(1)
	}
	return nil
}

func TestLogHandlerMayCallASimulatedClient(t *testing.T) {
	simulated(t, func(t *testing.T, _ *simbackend.Ensemble, client func(string, ...coord.Option) coord.Coordinator) {
		h := new(statsHandler)
		c := client("c", coord.WithLogger(slog.New(h)))
		h.client.Store(&c)
		require.NoError(t, c.Close())
		assert.Positive(t, h.asked.Load())
	})
}

func TestIdentityOfACertificateCountsHoweverItIsGiven(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: strings.Repeat("n", 500)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	chain := tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	for name, config := range map[string]*tls.Config{
		"not first, not parsed": {Certificates: []tls.Certificate{{}, chain}},
		"at each handshake":     {GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &chain, nil }},
	} {
		simulated(t, func(t *testing.T, _ *simbackend.Ensemble, client func(string, ...coord.Option) coord.Coordinator) {
			c := client("c", coord.WithTLS(config), coord.WithDefaultACL(coord.AuthACL(coord.PermAll)))
			_, err := c.Multi(t.Context(), slices.Repeat([]coord.Op{coord.CreateOp("/n", nil, coord.Sequential)}, 5000)...)
			assert.ErrorIs(t, err, coord.ErrTooLarge, name)
		})
	}
}

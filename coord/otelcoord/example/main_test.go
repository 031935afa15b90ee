package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServesEveryMetricThatTheManualNames(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operations.md")
	require.NoError(t, err)
	names := regexp.MustCompile(`paddock_[a-z_]+`).FindAllString(string(manual), -1)
	require.NotEmpty(t, names)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx, "sim://", listener) }()
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		response, err := http.Get("http://" + listener.Addr().String() + "/metrics")
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		page, _ := io.ReadAll(response.Body)
		for _, name := range names {
			assert.True(t, regexp.MustCompile(`(?m)^(# TYPE )?`+name+`[ {]`).Match(page), name)
		}
	}, 30*time.Second, 100*time.Millisecond)
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
}

package ordinary

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/simbackend/simtest"
)

func TestEverySettingIsPublished(t *testing.T) {
	simtest.SkipWithoutSimgo(t)
	simtest.Explore(t, func(s *simtest.Sim) {
		require.NoError(s, s.Preload(map[string][]byte{"/colour": nil, "/size": nil, "/shape": nil}))
		want := map[string]string{"/colour": "green", "/size": "large", "/shape": "round"}
		for _, name := range []string{"a", "b"} {
			s.Service(name, func(ctx context.Context, h *simtest.Host) {
				p := NewPublisher(h.Client(), map[string]string{"/colour": "red", "/size": "large", "/shape": "round"})
				time.AfterFunc(4*time.Second, func() { p.Set("/colour", "green") })
				_ = p.Run(ctx, name) // It ends with ctx.
			})
		}
		time.Sleep(10 * time.Second)
		s.Eventually("every setting is published", time.Minute, func() error {
			for path, value := range want {
				if n, _ := s.Node(path); string(n.Data) != value {
					return fmt.Errorf("%s is %q", path, n.Data)
				}
			}
			return nil
		})
	}, simtest.WithRuns(500))
}

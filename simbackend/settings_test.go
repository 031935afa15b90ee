package simbackend_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend"
)

func requireInvalid(t require.TestingT, err error, want string) {
	require.ErrorIs(t, err, coord.ErrInvalid)
	require.ErrorContains(t, err, want)
}

func TestABadSettingIsNamed(t *testing.T) {
	for want, option := range map[string]simbackend.Option{
		"Servers is 0":   simbackend.WithServers(0),
		"Servers is 100": simbackend.WithServers(100),
		"Tick is 0s":     simbackend.WithTick(0),
		"MinSessionTimeout (1m0s) is above MaxSessionTimeout (1s)":  simbackend.WithSessionTimeoutLimits(time.Minute, time.Second),
		"MinSessionTimeout (1m0s) is above MaxSessionTimeout (40s)": simbackend.WithSessionTimeoutLimits(time.Minute, 0),
		`Version is "3.7"`:      simbackend.WithVersion("3.7"),
		"SyncLimit is 0":        simbackend.WithSyncLimit(0),
		"ElectionTime is -1s":   simbackend.WithElectionTime(-time.Second),
		"Latency is -1s":        simbackend.WithLatency(-time.Second),
		"ServiceTime is -1s":    simbackend.WithServiceTime(-time.Second),
		"OutstandingLimit is 0": simbackend.WithOutstandingLimit(0),
		"MaxRequestSize is 1":   simbackend.WithMaxRequestSize(1),
	} {
		_, err := simbackend.New(option)
		requireInvalid(t, err, want)
	}
}

func TestABadArgumentIsNamed(t *testing.T) {
	e, ctx := start(t), t.Context()
	_, err := e.ConnectTo(ctx, []int{4})
	requireInvalid(t, err, "unknown server 4: the servers are 1 to 3")
	_, err = e.ConnectTo(ctx, nil)
	requireInvalid(t, err, "the list of servers is empty")
	requireInvalid(t, e.Inject(ctx, fault.CrashServer(0)), "unknown Server 0")
	requireInvalid(t, e.Inject(ctx, fault.Partition("nobody")), `unknown Client "nobody"`)
	requireInvalid(t, e.Preload(map[string][]byte{"a/": nil}), `"a/"`)
	requireInvalid(t, e.PresetCounter("/", -1), "negative")
	require.ErrorIs(t, e.PresetVersion("/absent", 1), coord.ErrNoNode)
}

func TestURLs(t *testing.T) {
	for _, url := range []string{"sim://", " SIM:// ", "sim:///", "sim:///app/", "sim://?version=3.9", "sim://?servers=1&tick=100ms&latency=1us&service-time=1us"} {
		c, err := coord.Open(t.Context(), url, simbackend.Scheme)
		require.NoError(t, err, url)
		_, err = c.Create(t.Context(), "/n", nil)
		require.NoError(t, err, url)
		require.NoError(t, c.Close())
	}
	for url, want := range map[string]string{
		"sim://localhost:2181":       "names no host",
		"sim://?server=3":            `unknown setting "server"`,
		"sim://?servers=three":       `servers: "three" is not a number`,
		"sim://?servers=0":           "Servers is 0",
		"sim://?tick=2":              "tick: ",
		"sim://?servers=1&servers=3": "given twice",
	} {
		_, err := coord.Open(t.Context(), url, simbackend.Scheme)
		requireInvalid(t, err, want)
	}
}

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/zkbackend"
)

const (
	asCommand = "ZKSIM_TEST_AS_COMMAND"
	patience  = time.Minute
)

// TestMain lets the test binary stand in for zksim.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) == "" {
		os.Exit(m.Run())
	}
	go func() { // It must not outlive a test that is killed.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	main()
}

// command runs in an empty folder, on free ports unless args say otherwise.
func command(tb testing.TB, args ...string) *exec.Cmd {
	self, err := os.Executable()
	require.NoError(tb, err)
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	tb.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, append([]string{"-listen", "127.0.0.1:0"}, args...)...)
	cmd.Dir = tb.TempDir()
	cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+cmd.Dir, "GORACE=atexit_sleep_ms=0")
	_, err = cmd.StdinPipe()
	require.NoError(tb, err)
	return cmd
}

// A process is a zksim that is ready.
type process struct {
	*exec.Cmd
	addrs, control string
	out            *bufio.Scanner
}

func launch(tb testing.TB, cmd *exec.Cmd) process {
	out, err := cmd.StdoutPipe()
	require.NoError(tb, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(tb, cmd.Start())
	tb.Cleanup(func() { _ = cmd.Wait() }) // Its context has killed it, if need be.
	p := process{Cmd: cmd, out: bufio.NewScanner(out)}
	require.True(tb, p.out.Scan())
	ready := regexp.MustCompile(`^zksim keeps nothing on disk; (?:control at (\S+) and )?serving on (\S+)$`).FindStringSubmatch(p.out.Text())
	require.NotNil(tb, ready, p.out.Text())
	p.control, p.addrs = ready[1], ready[2]
	return p
}

// interrupt demands a clean exit, and returns the output that is unread.
func (p process) interrupt(tb testing.TB) (lines []string) {
	require.NoError(tb, p.Process.Signal(os.Interrupt))
	for p.out.Scan() {
		lines = append(lines, p.out.Text())
	}
	require.NoError(tb, p.Wait(), lines)
	return lines
}

func connect(tb testing.TB, addrs string) coord.Coordinator {
	ctx, cancel := context.WithTimeout(tb.Context(), patience)
	defer cancel()
	c, err := zkbackend.Connect(ctx, addrs)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = c.Close() })
	return c
}

func TestServesOneTreeUntilInterrupted(t *testing.T) {
	p := launch(t, command(t, "-servers", "3"))
	addrs := strings.Split(p.addrs, ",")
	require.Len(t, addrs, 3)
	for i, addr := range addrs {
		c := connect(t, addr)
		path, err := c.Create(t.Context(), "/n-", nil, coord.Sequential)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("/n-%010d", i), path)
		require.NoError(t, c.Close())
	}
	require.Empty(t, p.interrupt(t), "there are no faults unless asked for")
	files, err := os.ReadDir(p.Dir)
	require.NoError(t, err)
	require.Empty(t, files)
}

// A session is a bare connection. A real client's buffers are too large to have a thousand.
type session struct {
	net.Conn
	timeout time.Duration
}

func open(t *testing.T, addr string, timeout time.Duration) session {
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	s := session{Conn: conn}
	s.send(t, int32(0), int64(0), int32(timeout.Milliseconds()), int64(0), int32(16), [16]byte{})
	s.timeout = time.Duration(binary.BigEndian.Uint32(s.receive(t)[4:])) * time.Millisecond
	return s
}

func (s session) send(t *testing.T, fields ...any) {
	frame := make([]byte, 4)
	for _, field := range fields {
		frame, _ = binary.Append(frame, binary.BigEndian, field)
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := s.Write(frame)
	require.NoError(t, err)
}

func (s session) receive(t *testing.T) []byte {
	var size uint32
	require.NoError(t, binary.Read(s, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(s, frame)
	require.NoError(t, err)
	return frame
}

func TestHoldsAThousandConnections(t *testing.T) {
	const exists, path = 3, "/go"
	p := launch(t, command(t, "-max-session-timeout", "1h"))
	sessions := make([]session, 1000)
	for i := range sessions {
		sessions[i] = open(t, p.addrs, time.Hour)
		sessions[i].send(t, int32(1), int32(exists), int32(len(path)), []byte(path), true)
		sessions[i].receive(t)
	}
	c := connect(t, p.addrs)
	_, err := c.Create(t.Context(), path, nil)
	require.NoError(t, err)
	for _, s := range sessions {
		require.Regexp(t, path+"$", string(s.receive(t)), "the watch's event")
	}
	require.NoError(t, c.Close())
	p.interrupt(t)
}

func TestFlagsLimitTheSessionTimeout(t *testing.T) {
	for args, want := range map[string][2]time.Duration{
		"":         {4 * time.Second, 40 * time.Second},
		"-tick 5s": {10 * time.Second, 100 * time.Second},
		"-min-session-timeout 7s -max-session-timeout 9m": {7 * time.Second, 9 * time.Minute},
	} {
		p := launch(t, command(t, strings.Fields(args)...))
		require.Equal(t, want, [2]time.Duration{open(t, p.addrs, time.Millisecond).timeout, open(t, p.addrs, time.Hour).timeout}, args)
		p.interrupt(t)
	}
}

func TestFaultsReachAClient(t *testing.T) {
	p := launch(t, command(t, "-tick", "20ms", "-faults", "20ms", "-seed", "7"))
	c := connect(t, p.addrs)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for err := error(nil); !errors.Is(err, coord.ErrUnknownOutcome); {
		require.NoError(t, ctx.Err(), "no write lost its answer")
		_, err = c.Set(ctx, "/", nil, -1)
	}
	_, _, err := c.Get(ctx, "/")
	require.NoError(t, err)
	require.NotEmpty(t, p.interrupt(t))
}

func TestBadFlagsAreNamed(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = taken.Close() }()
	for args, want := range map[string]string{
		"-port 1":                          "not defined: -port",
		"zoo.cfg":                          `"zoo.cfg" is not a flag`,
		"-tick 2000":                       `invalid value "2000" for flag -tick`,
		"-tick 0":                          "Tick is 0s",
		"-servers 0":                       "Servers is 0",
		"-min-session-timeout 1h":          "MinSessionTimeout (1h0m0s) is above MaxSessionTimeout (40s)",
		"-faults -1s":                      "-faults is -1s",
		"-zookeeper 3.4":                   `Version is "3.4"`,
		"-control 8181":                    `-control "8181": it is not host:port`,
		"-control :0 -faults 1s":           "give one of them",
		"-seed 3":                          "none without -faults",
		"-listen 0":                        `-listen "0" is not host:port`,
		"-listen " + taken.Addr().String(): taken.Addr().String(),
	} {
		out, err := command(t, strings.Fields(args)...).CombinedOutput()
		require.Error(t, err, args)
		require.Contains(t, string(out), want)
		require.NotContains(t, string(out), "serving on")
	}
}

func TestHelp(t *testing.T) {
	out, err := command(t, "-help").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "keeps nothing on disk")
	require.Contains(t, string(out), "-max-session-timeout")
}

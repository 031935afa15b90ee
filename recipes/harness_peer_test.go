package recipes_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A peer is another library's client, in a process of its own. Its script is in
// testdata, takes a connect string as its argument, prints "ready", answers each
// line of input with one line, and exits when its input ends.
type peer struct {
	w       *world
	in      io.Writer
	answers chan string
}

// javaPeer runs a Java source file with Curator on its class path.
func javaPeer(t *testing.T, w *world, script string, moreJars ...string) *peer {
	const install = "default-jdk-headless libcurator-recipes-java libcurator-discovery-java"
	var jars []string
	for _, name := range append(moreJars, "curator-recipes", "curator-framework", "curator-client", "zookeeper", "zookeeper-jute", "guava", "slf4j-api", "slf4j-nop") {
		jar := filepath.Join("/usr/share/java", name+".jar")
		_, err := os.Stat(jar)
		needPeer(t, install, err)
		jars = append(jars, jar)
	}
	_, err := exec.LookPath("javac") // Without a compiler, java cannot run a source file.
	needPeer(t, install, err)
	return startPeer(t, w, "java", "-Xmx128m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
		"-cp", strings.Join(jars, string(os.PathListSeparator)), filepath.Join("testdata", script))
}

// pythonPeer runs a script with the Python for which Debian installs kazoo.
func pythonPeer(t *testing.T, w *world, script string) *peer {
	const python = "/usr/bin/python3"
	needPeer(t, "python3-kazoo", exec.Command(python, "-c", "import kazoo").Run())
	return startPeer(t, w, python, "-u", filepath.Join("testdata", script))
}

func needPeer(t *testing.T, packages string, missing error) {
	t.Helper()
	if missing == nil {
		return
	}
	stop := t.Skipf
	if os.Getenv("PADDOCK_ZK") == "require" {
		stop = t.Fatalf
	}
	stop("a peer is missing (%v): run `sudo apt-get install %s`", missing, packages)
}

// peerAddr is the server that peers connect to.
func peerAddr(t *testing.T) string { return zooKeeper.get(t).DirectAddrs()[0] }

func startPeer(t *testing.T, w *world, program string, args ...string) *peer {
	cmd := exec.CommandContext(t.Context(), program, append(args, peerAddr(t)+"/"+w.name)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())

	p := &peer{w: w, in: in, answers: make(chan string, 1024)}
	go func() {
		defer close(p.answers)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			p.answers <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Wait() // The test's context has killed it.
		if t.Failed() {
			t.Logf("%s printed:\n%s", program, &stderr)
		}
	})
	require.Equal(t, "ready", p.answer())
	return p
}

// send gives the peer a command without waiting for its answer.
func (p *peer) send(command string) {
	p.w.t.Helper()
	_, err := fmt.Fprintln(p.in, command)
	require.NoError(p.w.t, err)
}

// answer waits for the peer's next line.
func (p *peer) answer() string {
	p.w.t.Helper()
	select {
	case line, ok := <-p.answers:
		require.True(p.w.t, ok, "the peer exited")
		return line
	case <-p.w.ctx.Done():
		require.Fail(p.w.t, "the peer did not answer")
		return ""
	}
}

// ask is send and then answer.
func (p *peer) ask(command string) string {
	p.w.t.Helper()
	p.send(command)
	return p.answer()
}

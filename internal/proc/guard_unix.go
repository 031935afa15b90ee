//go:build unix

package proc

import (
	"io"
	"os/exec"
	"syscall"
)

// CanFreeze reports whether [Process.SetFrozen] works on this system.
const CanFreeze = true

// A guard is a shell that leads the servers' process group, and kills that
// group when its standard input ends. The kernel ends it when this process
// dies, so the guard works where no cleanup function runs.
type guard struct {
	cmd   *exec.Cmd
	stdin io.Closer
}

// An orphaned group with a frozen member is sent SIGHUP, which the guard must outlive.
const guardScript = `trap '' HUP INT TERM; echo; read -r _; rm -rf -- "$1"; kill -s KILL 0`

func (g *guard) start(dir string) (err error) {
	g.cmd = exec.Command("/bin/sh", "-c", guardScript, "paddock-guard", dir)
	g.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if g.stdin, err = g.cmd.StdinPipe(); err != nil {
		return err
	}
	ready, err := g.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := g.cmd.Start(); err != nil {
		return err
	}
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		g.stop()
		return err
	}
	return nil
}

func (g *guard) adopt(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.cmd.Process.Pid}
}

func (g *guard) stop() {
	_ = g.stdin.Close()
	_ = g.cmd.Wait() // It ends by its own signal.
}

// SetFrozen stops or resumes the process.
func (p *Process) SetFrozen(frozen bool) error {
	if frozen {
		return p.cmd.Process.Signal(syscall.SIGSTOP)
	}
	return p.cmd.Process.Signal(syscall.SIGCONT)
}

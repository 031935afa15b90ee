package guard

import (
	"encoding/json"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Main does not return if this process is a guard. Call it first.
func Main() {
	if os.Args[0] != guardName || len(os.Args) < 3 {
		return
	}
	fd, _ := strconv.Atoi(os.Args[1]) // Run wrote it.
	syscall.CloseOnExec(fd)
	caller := os.NewFile(uintptr(fd), "caller")
	orders := make(chan order)
	go func() {
		defer close(orders)
		for decoder := json.NewDecoder(caller); ; {
			var o order
			if decoder.Decode(&o) != nil {
				return
			}
			orders <- o
		}
	}()
	catch()                // Only the caller's signals count.
	runtime.LockOSThread() // The parent-death signal follows the thread that forked.
	outcome, err := supervise(os.Args[2:], orders)
	r := report{Outcome: outcome}
	if err != nil {
		r.Failure = err.Error()
	}
	_ = json.NewEncoder(caller).Encode(r) // The caller may be dead.
	os.Exit(0)
}

func supervise(command []string, orders <-chan order) (outcome Outcome, err error) {
	latest := <-orders
	if now() >= latest.Warn {
		return Outcome{Stopped: true}, nil
	}
	group, err := unix.Getpgid(os.Getppid())
	if err == nil {
		err = adoptOrphans()
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group, Pdeathsig: unix.SIGKILL}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return outcome, err
	}
	status := make(chan int, 1)
	defer killAll(reap(cmd.Process.Pid, status))
	// Polled, since a timer does not count the time that the machine was suspended.
	ticker := time.NewTicker(10 * time.Millisecond)
	for now() < latest.Kill {
		if now() >= latest.Warn && !outcome.Stopped {
			outcome.Stopped = true
			signalAll(unix.SIGTERM)
		}
		select {
		case <-ticker.C:
		case latest = <-orders: // Closed, it gives a deadline that has passed.
			if latest.Signal != 0 {
				_ = cmd.Process.Signal(latest.Signal) // It may just have ended.
			}
		case outcome.Status = <-status:
			return outcome, nil
		}
	}
	return Outcome{Stopped: true}, nil
}

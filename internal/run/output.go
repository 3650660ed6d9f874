package run

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// pipe stands between a unit's Terraform and Terragrunt's end of its output. Terragrunt closes that 30 seconds after
// a signal, or by dying, and a write to a closed pipe would kill a Terraform that is still saving its state.
// The keeper reads it; the front has it open too, to go on if the keeper dies.
type pipe struct{ To, Read, Write int }

// quietMillis is how often a reader looks whether the run is over, when nothing comes.
const quietMillis = 100

func standardFile(fd int) *os.File { return []*os.File{os.Stdin, os.Stdout, os.Stderr}[fd] }

// openPipes leaves the descriptors for the keeper to inherit.
func (s Spec) openPipes() (pipes []pipe, err error) {
	for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
		if !s.Unit {
			break
		}
		if info, err := standardFile(fd).Stat(); err != nil || info.Mode().Type() != fs.ModeNamedPipe {
			continue
		}
		var ends [2]int
		if err := syscall.Pipe(ends[:]); err != nil {
			return nil, fmt.Errorf("making a pipe for the command's output: %w", err)
		}
		pipes = append(pipes, pipe{fd, ends[0], ends[1]})
	}
	return pipes, nil
}

// commandFiles returns the command's standard descriptors, and keeps it from inheriting the pipes as any others.
func commandFiles(pipes []pipe) []uintptr {
	files := []uintptr{0, 1, 2}
	for _, p := range pipes {
		syscall.CloseOnExec(p.Read)
		syscall.CloseOnExec(p.Write)
		files[p.To] = uintptr(p.Write)
	}
	return files
}

func closeWriters(pipes []pipe) {
	for _, p := range pipes {
		syscall.Close(p.Write)
	}
}

// carryOutput passes on what comes through the pipes. flush returns when all that has come so far has gone.
func carryOutput(pipes []pipe) (flush func()) {
	var over atomic.Bool
	var carriers sync.WaitGroup
	for _, p := range pipes {
		carriers.Go(func() { p.carry(&over) })
	}
	return func() { over.Store(true); carriers.Wait() }
}

// carry does not wait for the pipe's end once the run is over: a background helper may keep it open.
func (p pipe) carry(over *atomic.Bool) {
	var to io.Writer = standardFile(p.To)
	for buffer := make([]byte, 64<<10); ; {
		wasOver := over.Load()
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(p.Read), Events: unix.POLLIN}}, quietMillis)
		if errors.Is(err, syscall.EINTR) || (ready == 0 && !wasOver) {
			continue
		}
		n := 0
		if ready > 0 {
			n, _ = syscall.Read(p.Read, buffer) // it has something, or has ended
		}
		if n <= 0 {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			to = io.Discard
		}
	}
}

package supervise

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

// Pipe stands between a tool and whoever reads its output. Terragrunt and CI runners close their end soon after a
// signal, or by dying, and a write to a closed pipe would kill a Terraform that is still saving its state.
// The keeper reads it; the front has it open too, to go on if the keeper dies.
type Pipe struct {
	// To holds the standard descriptors that the pipe replaces. If stdout and stderr lead to one place, one pipe
	// replaces both, so that lines keep their order.
	To          []int
	Read, Write int
}

// pollMillis is how often an idle reader checks whether the run is over.
const pollMillis = 100

func standardFile(fd int) *os.File { return []*os.File{os.Stdin, os.Stdout, os.Stderr}[fd] }

// OpenPipes makes one for each output that is not a file or a terminal, and leaves them for the keeper to inherit.
func OpenPipes() (pipes []Pipe, err error) {
	var previous fs.FileInfo
	for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
		info, err := standardFile(fd).Stat()
		if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
			continue
		}
		if previous != nil && os.SameFile(previous, info) {
			pipes[0].To = append(pipes[0].To, fd)
			continue
		}
		var ends [2]int
		err = syscall.Pipe(ends[:])
		if err != nil {
			return nil, fmt.Errorf("making a pipe for the command's output: %w", err)
		}
		previous = info
		pipes = append(pipes, Pipe{[]int{fd}, ends[0], ends[1]})
	}
	return pipes, nil
}

// commandFiles returns the command's standard descriptors, and keeps it from inheriting the pipes as any others.
func commandFiles(pipes []Pipe) []uintptr {
	files := []uintptr{0, 1, 2}
	for _, p := range pipes {
		syscall.CloseOnExec(p.Read)
		syscall.CloseOnExec(p.Write)
		for _, fd := range p.To {
			files[fd] = uintptr(p.Write)
		}
	}
	return files
}

// CloseWriters closes this process's write ends, once the child that writes has inherited them.
func CloseWriters(pipes []Pipe) {
	for _, p := range pipes {
		syscall.Close(p.Write)
	}
}

// ForwardOutput copies from the pipes to this process's output. flush returns once all output so far is written.
func ForwardOutput(pipes []Pipe) (flush func()) {
	var over atomic.Bool
	var forwarders sync.WaitGroup
	for _, p := range pipes {
		forwarders.Go(func() { p.forward(&over) })
	}
	return func() {
		over.Store(true)
		forwarders.Wait()
	}
}

// forward does not wait for the pipe's end once the run is over: a background process may keep it open.
func (p Pipe) forward(over *atomic.Bool) {
	var to io.Writer = standardFile(p.To[0])
	buffer := make([]byte, 64<<10)
	for {
		wasOver := over.Load()
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(p.Read), Events: unix.POLLIN}}, pollMillis)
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
		_, err = to.Write(buffer[:n])
		if err != nil {
			to = io.Discard
		}
	}
}

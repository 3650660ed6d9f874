package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/pkg/lease"
)

// Watcher lets the daemon check, await and signal the processes in its pid namespace. It implements [lease.Processes].
type Watcher struct {
	// namespace is the pid namespace, and scope starts the name of every process in it since this boot.
	namespace, scope string
}

// NewWatcher fails where /proc does not describe this process's own pid namespace.
func NewWatcher() (*Watcher, error) {
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	self, selfErr := os.Readlink("/proc/self")
	err := errors.Join(bootErr, namespaceErr, selfErr)
	if err != nil {
		return nil, err
	}
	if self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("/proc belongs to another pid namespace")
	}
	// Start times shift with the time namespace, which old kernels lack.
	clock, _ := os.Readlink("/proc/self/ns/time")
	scope := fmt.Sprintf("%s/%s/%s/", strings.TrimSpace(string(boot)), namespace, clock)
	return &Watcher{namespace: namespace, scope: scope}, nil
}

func (w *Watcher) name(id ID) lease.Process {
	return lease.Process(fmt.Sprintf("%s%d/%d", w.scope, id.PID, id.Start))
}

// local parses a process's name. ok is false for a process of another machine, boot or namespace.
func (w *Watcher) local(p lease.Process) (id ID, ok bool) {
	rest, ok := strings.CutPrefix(string(p), w.scope)
	_, err := fmt.Sscanf(rest, "%d/%d", &id.PID, &id.Start)
	return id, ok && err == nil && id.PID > 0
}

// Check implements [lease.Processes].
func (w *Watcher) Check(p lease.Process) lease.Liveness {
	id, ok := w.local(p)
	if !ok {
		return lease.Unseen
	}
	now, err := Inspect(id.PID)
	switch {
	case err == nil && now.ID == id:
		return lease.Alive
	case err == nil, errors.Is(err, errGone):
		return lease.Dead
	}
	// An unreadable /proc entry is no proof: it may be hidden, or this daemon out of descriptors.
	err = syscall.Kill(id.PID, 0) // sends nothing
	if errors.Is(err, syscall.ESRCH) {
		return lease.Dead
	}
	return lease.Unseen
}

// pollInterval is for kernels and sandboxes with no pidfd.
const pollInterval = 50 * time.Millisecond

// Await implements [lease.Processes].
func (w *Watcher) Await(ctx context.Context, p lease.Process) {
	id, _ := w.local(p)
	err := w.awaitPidfd(ctx, id.PID, p)
	if err == nil {
		return
	}
	for w.Check(p) != lease.Dead {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return
		}
	}
}

// awaitPidfd waits in Go's poller, so a watched process costs no thread.
func (w *Watcher) awaitPidfd(ctx context.Context, pid int, p lease.Process) error {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	if err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	file := os.NewFile(uintptr(fd), "pidfd")
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	// The first call also shows that the pid had not been reused when it was opened.
	return raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0 || w.Check(p) == lease.Dead
	})
}

// Interrupt implements [lease.Processes].
func (w *Watcher) Interrupt(p lease.Process) error {
	id, ok := w.local(p)
	if !ok {
		return errGone
	}
	return id.Signal(syscall.SIGINT)
}

// Kill implements [lease.Processes]. It freezes the tree first, so that nothing forks away or is orphaned unseen,
// and kills the root last, since its death frees the lock.
func (w *Watcher) Kill(p lease.Process) error {
	root, ok := w.local(p)
	if !ok {
		return errGone
	}
	frozen, err := freezeTree(root)
	for id := range frozen {
		err = errors.Join(err, id.Signal(syscall.SIGKILL))
	}
	return errors.Join(err, root.Signal(syscall.SIGKILL))
}

// freezeTree pauses root, and then its descendants until a listing shows no new one. It returns those descendants.
func freezeTree(root ID) (frozen map[ID]bool, failures error) {
	err := root.Signal(syscall.SIGSTOP)
	if err != nil {
		return nil, err
	}
	frozen = map[ID]bool{}
	for {
		table, err := List()
		failures = errors.Join(failures, err)
		if !table.Has(root) {
			return frozen, failures
		}
		before := len(frozen)
		for _, below := range table.Descendants(root.PID) {
			if frozen[below.ID] || below.PID == os.Getpid() {
				continue
			}
			err = below.Signal(syscall.SIGSTOP)
			if err == nil {
				frozen[below.ID] = true
			}
		}
		if len(frozen) == before {
			return frozen, failures
		}
	}
}

// Paused reports whether a signal has suspended the process.
func (w *Watcher) Paused(p lease.Process) bool {
	id, local := w.local(p)
	if !local {
		return false
	}
	now, err := Inspect(id.PID)
	return err == nil && now.ID == id && now.Paused
}

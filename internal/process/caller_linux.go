package process

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/lockd/lockd/pkg/lease"
)

// Terraform returns the process at the caller's end of a loopback connection, if that is Terraform or OpenTofu.
// Anything else, such as a proxy or curl, may well end while the run that it calls for goes on.
func (w *Watcher) Terraform(caller, daemon netip.AddrPort) (lease.Process, error) {
	s, err := findSocket(caller, daemon)
	if err != nil {
		return "", err
	}
	owner, ok := s.owner(func(id ID) bool { return IsTerraform(id.Program()) })
	if !ok {
		return "", errors.New("the caller is not a program named terraform or tofu, " +
			"or it runs as another user or in a pid namespace that the daemon cannot see")
	}
	return w.name(owner), nil
}

// Named returns the process that the caller of a loopback connection means by pid.
// It must be the caller's own user's, since the daemon may come to signal it.
func (w *Watcher) Named(pid int, caller, daemon netip.AddrPort) (lease.Process, error) {
	s, err := findSocket(caller, daemon)
	if err != nil {
		return "", err
	}
	_, found := s.owner(w.sharesNamespace)
	if !found {
		return "", errors.New("the caller runs as another user or in another pid namespace than the daemon")
	}
	p, err := procfs.NewProc(pid)
	if err != nil {
		return "", errGone
	}
	info, err := inspect(p)
	if err != nil {
		return "", errGone
	}
	status, err := p.NewStatus()
	if err != nil || (s.uid != 0 && status.UIDs[0] != s.uid) {
		return "", errors.New("it belongs to another user than the caller")
	}
	return w.name(info.ID), nil
}

func (w *Watcher) sharesNamespace(id ID) bool {
	namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", id.PID))
	return namespace == w.namespace
}

type socket struct{ inode, uid uint64 }

func findSocket(local, remote netip.AddrPort) (socket, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return socket{}, err
	}
	at := func(ip net.IP, port uint64, want netip.AddrPort) bool {
		return port == uint64(want.Port()) && ip.Equal(want.Addr().AsSlice())
	}
	//nolint:staticcheck // netlink is missing from some sandboxes
	lists := []func() (procfs.NetTCP, error){proc.NetTCP, proc.NetTCP6}
	// The kernel's listing can skip a line while other sockets come and go.
	for range 3 {
		for _, list := range lists {
			lines, _ := list() // a kernel may have no IPv6
			for _, line := range lines {
				matches := at(line.LocalAddr, line.LocalPort, local) && at(line.RemAddr, line.RemPort, remote)
				if matches && line.Inode != 0 {
					return socket{line.Inode, line.UID}, nil
				}
			}
		}
	}
	return socket{}, errors.New("the caller's socket is not on this machine")
}

// owner returns the oldest suitable process that has the socket open: a younger one is a fork about to run
// something else.
func (s socket) owner(suitable func(ID) bool) (ID, bool) {
	table, _ := List()
	byAge := slices.SortedFunc(maps.Values(table), func(a, b Info) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID))
	})
	for _, info := range byAge {
		if suitable(info.ID) && s.isOpenIn(info.PID) {
			return info.ID, true
		}
	}
	return ID{}, false
}

func (s socket) isOpenIn(pid int) bool {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	open, _ := p.FileDescriptorTargets()
	return slices.Contains(open, fmt.Sprintf("socket:[%d]", s.inode))
}

package process

import (
	"errors"
	"net/netip"

	"github.com/lockd/lockd/pkg/lease"
)

var errUnsupported = errors.New("processes can be watched only on Linux")

// Watcher exists on macOS only so that its callers compile.
type Watcher struct{ lease.Processes }

// NewWatcher always fails on macOS.
func NewWatcher() (*Watcher, error) { return nil, errUnsupported }

// Terraform always fails on macOS.
func (*Watcher) Terraform(_, _ netip.AddrPort) (lease.Process, error) { return "", errUnsupported }

// Named always fails on macOS.
func (*Watcher) Named(_ int, _, _ netip.AddrPort) (lease.Process, error) { return "", errUnsupported }

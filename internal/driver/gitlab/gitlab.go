// Package gitlab makes the lock of a state that GitLab manages free itself.
//
// GitLab keeps a lock's ID, user and time, and has no place for a heartbeat. So lockd locks with an ID that names the
// run's lease and deadline, and Terraform writes with that ID. GitLab refuses a write or an unlock with any other.
// With neither a daemon nor a deadline, nobody can tell that a lost machine's run is dead, and its lock stays.
package gitlab

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/lockd/lockd/internal/driver"
)

// Open is the [driver.Open] of an http backend that is not lockd's own.
func Open(request driver.Request) (driver.Target, error) {
	s, err := readSettings(request.Config)
	if err != nil || s.LockAddress == "" {
		return driver.Target{}, err
	}
	state, err := s.stateAddress()
	if err != nil {
		return driver.Target{}, err
	}
	if s.addressIsFixed && !request.ToolLocks {
		return driver.Target{}, errors.New("the backend's block, -backend-config or the saved plan sets address, so " +
			"lockd cannot give the tool its lock's ID; set TF_HTTP_ADDRESS in its place")
	}
	service, err := newAPI(s, state)
	if err != nil {
		return driver.Target{}, err
	}
	l := &lock{api: service, name: driver.Name("http/" + state.Host + state.Path), toolLocks: request.ToolLocks}
	holds := !request.ToolLocks
	return driver.Target{Name: l.name, Lock: l, ReplacesLock: holds, LeaseDecides: holds, Check: service.check}, nil
}

// stateAddress returns the address if the settings are those that GitLab's documentation gives.
// Its errors show no address, which may hold a token.
func (s settings) stateAddress() (*url.URL, error) {
	state, err := url.Parse(s.Address)
	if err != nil || !isStatePath(state.EscapedPath()) {
		return nil, errors.New("of the servers of an http backend, lockd can free the locks of GitLab and its own only")
	}
	switch {
	case !isLockOf(state, s.LockAddress):
		return nil, errors.New("lock_address is not the state's address followed by /lock")
	case !isLockOf(state, s.UnlockAddress):
		return nil, errors.New("unlock_address is not the state's address followed by /lock")
	case s.LockMethod != http.MethodPost:
		return nil, errors.New("lock_method is not POST, which GitLab needs")
	case s.UnlockMethod != http.MethodDelete:
		return nil, errors.New("unlock_method is not DELETE, which GitLab needs")
	}
	return state, nil
}

func isStatePath(path string) bool {
	return regexp.MustCompile(`/api/v4/projects/[^/]+/terraform/state/[^/]+/?$`).MatchString(path)
}

func isLockOf(state *url.URL, address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != state.Scheme || u.Host != state.Host {
		return false
	}
	locked, isLock := strings.CutSuffix(u.Path, "/lock")
	return isLock && strings.TrimSuffix(locked, "/") == strings.TrimSuffix(state.Path, "/")
}

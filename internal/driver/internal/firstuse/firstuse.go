// Package firstuse puts the marker on a backend that creates a missing state under its own lock, whatever -lock says.
// The tool would find that lock taken, so lockd creates the state for it.
package firstuse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
)

const releaseTimeout = 10 * time.Second

// State is one state in such a backend.
type State interface {
	// SignIn gets the credentials.
	SignIn(context.Context) error
	// Exists fails for something that the tool would not take for a state, and that Create cannot replace.
	Exists(context.Context) (bool, error)
	// Create never replaces a state.
	Create(ctx context.Context, content []byte) error
}

// Target is [marker.Target] for such a backend.
func Target(r driver.Request, c cell.Cell, state State) driver.Target {
	target := marker.Target(r, c)
	target.Lock = &lock{Lock: target.Lock, request: r, state: state}
	return target
}

type lock struct {
	leaser.Lock
	request driver.Request
	state   State
}

func (l *lock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	err := l.state.SignIn(ctx)
	if err != nil {
		return nil, unsupported(ctx, "lockd got no credentials", err)
	}
	session, err := l.Lock.Take(ctx, h)
	_, isBusy := errors.AsType[*leaser.Busy](err)
	switch {
	case isBusy:
		return nil, err
	case err != nil:
		// The tool has a client of its own, which may get through, and its lock is as safe.
		return nil, unsupported(ctx, "lockd cannot take the lock", err)
	case l.request.ToolLocks, !l.request.CreatesState:
		return session, nil
	}
	err = l.ensureState(ctx)
	if err == nil {
		return session, nil
	}
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	releaseErr := session.Release(releasing, leaser.Ending{})
	if releaseErr != nil {
		return nil, errors.Join(err, releaseErr)
	}
	return nil, unsupported(ctx, "lockd cannot make sure that the state exists", err)
}

func unsupported(ctx context.Context, what string, err error) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return &leaser.Unsupported{Reason: fmt.Sprintf("%s: %v", what, err)}
}

func (l *lock) ensureState(ctx context.Context) error {
	exists, err := l.state.Exists(ctx)
	if exists || err != nil {
		return err
	}
	if l.request.OpenTofu && mayEncrypt(l.request.Dir) {
		return errors.New("there is none yet, and OpenTofu's encryption would refuse one that lockd wrote")
	}
	return l.state.Create(ctx, emptyState())
}

func emptyState() []byte {
	var id [16]byte
	rand.Read(id[:])
	lineage := fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	return fmt.Appendf(nil, `{"version":4,"serial":1,"lineage":%q,"outputs":{},"resources":[]}`+"\n", lineage)
}

// mayEncrypt reports whether OpenTofu may encrypt the state. A wrong yes only means that this one run uses the tool's
// own locking.
func mayEncrypt(dir string) bool {
	files, err := os.ReadDir(filepath.Clean(dir))
	if err != nil || os.Getenv("TF_ENCRYPTION") != "" {
		return true
	}
	word := regexp.MustCompile(`\bencryption\b`)
	return slices.ContainsFunc(files, func(file os.DirEntry) bool {
		extension := filepath.Ext(strings.TrimSuffix(file.Name(), ".json"))
		if file.IsDir() || (extension != ".tf" && extension != ".tofu") {
			return false
		}
		source, err := os.ReadFile(filepath.Join(dir, file.Name()))
		return err != nil || word.Match(source)
	})
}

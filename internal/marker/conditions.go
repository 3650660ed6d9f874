package marker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/cell"
)

var errIgnored = errors.New("the service ignores the conditions of writes, so it could let two runs hold the lock")

// untrusted reports whether err shows that no marker can be held on the service.
func untrusted(err error) bool {
	return errors.Is(err, errIgnored) || errors.Is(err, cell.ErrUnsupported)
}

// testConditions makes two writes that the service must refuse. The cell holds content at version, and they repeat
// it, so that a service which accepts them has overwritten only the caller's own lock.
func testConditions(ctx context.Context, c cell.Cell, version cell.Version, content cell.Content) error {
	var results [2]error
	var calls sync.WaitGroup
	for i, old := range []cell.Version{"", otherThan(version)} {
		calls.Go(func() { _, results[i] = c.Swap(ctx, old, content) })
	}
	calls.Wait()
	var failure error
	for _, err := range results {
		switch {
		case err == nil:
			return fmt.Errorf("%s: %w", c.Describe().Address, errIgnored)
		case !errors.Is(err, cell.ErrChanged):
			failure = fmt.Errorf("testing the conditions of writes to %s: %w", c.Describe().Address, err)
		}
	}
	return failure
}

// otherThan returns a version of the same shape, lest the service refuse it as malformed.
func otherThan(v cell.Version) cell.Version {
	i := strings.IndexAny(string(v), "0123456789abcdef")
	switch {
	case i < 0:
		return v + "0"
	case v[i] == '9':
		return v[:i] + "8" + v[i+1:]
	}
	return v[:i] + "9" + v[i+1:]
}

func (s *session) test(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.patience(2))
	defer cancel()
	return testConditions(ctx, s.lock.Cell, s.trail.Version, s.last.content)
}

// retest notices a service that has changed since it passed. It is too late then to leave the locking to the tool.
func (s *session) retest(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.holder.TTL/2)
	defer cancel()
	err := s.test(ctx)
	if untrusted(err) {
		_ = os.Remove(passFile(s.lock.Cell.Describe().Server)) // else it expires
		say(s.holder, "%v; it did not when lockd last tested it", err)
	}
}

// passLasts is how long a passed test spares later runs on this machine two round trips before their tool starts.
const passLasts = 24 * time.Hour

// passFile returns "" if the pass cannot be remembered.
func passFile(server string) string {
	cache, err := os.UserCacheDir()
	if err != nil || server == "" {
		return ""
	}
	return filepath.Join(cache, "lockd", fmt.Sprintf("conditional-writes-%.16x", sha256.Sum256([]byte(server))))
}

func passedBefore(server string) bool {
	file, err := os.Stat(passFile(server))
	return err == nil && time.Since(file.ModTime()).Abs() < passLasts
}

// notePassed may fail unnoticed: the next run then tests again.
func notePassed(server string) {
	path := passFile(server)
	if path != "" {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		_ = os.WriteFile(path, []byte("passed\n"), 0o600)
	}
}

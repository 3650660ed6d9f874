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

// isUnsupported reports whether err shows that no marker can be held on the service.
func isUnsupported(err error) bool {
	return errors.Is(err, errIgnored) || errors.Is(err, cell.ErrUnsupported)
}

// testConditions makes two writes that the service must refuse. The cell holds content at version, and both write that
// same content, so that a service which accepts them has overwritten only the caller's own lock.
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

// otherThan returns a version of the same shape, so that the service does not refuse it as malformed.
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
	ctx, cancel := context.WithTimeout(ctx, s.callTimeout(2))
	defer cancel()
	return testConditions(ctx, s.lock.Cell, s.writes.Version, s.last.content)
}

// retest notices a service that has changed since its cached pass. It only warns, since the tool is already running
// without a lock of its own.
func (s *session) retest(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, s.holder.TTL/2)
	defer cancel()
	err := s.test(ctx)
	if isUnsupported(err) {
		_ = os.Remove(testCacheFile(s.lock.Cell.Describe().Server)) // else it expires
		say(s.holder, "%v; it did not when lockd last tested it", err)
	}
}

// testCacheTTL is how long a passed test is cached on this machine. That saves later runs two round trips.
const testCacheTTL = 24 * time.Hour

// testCacheFile returns "" if the pass cannot be cached.
func testCacheFile(server string) string {
	cache, err := os.UserCacheDir()
	if err != nil || server == "" {
		return ""
	}
	return filepath.Join(cache, "lockd", fmt.Sprintf("conditional-writes-%.16x", sha256.Sum256([]byte(server))))
}

func hasCachedPass(server string) bool {
	file, err := os.Stat(testCacheFile(server))
	return err == nil && time.Since(file.ModTime()).Abs() < testCacheTTL
}

// cachePass may fail unnoticed: the next run then tests again.
func cachePass(server string) {
	path := testCacheFile(server)
	if path != "" {
		_ = os.MkdirAll(filepath.Dir(path), 0o700)
		_ = os.WriteFile(path, []byte("passed\n"), 0o600)
	}
}

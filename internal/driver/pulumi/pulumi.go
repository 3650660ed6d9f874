// Package pulumi makes the lock of a Pulumi stack in a file://, s3://, gs:// or azblob:// backend free itself.
//
// Nobody can hold that lock in Pulumi's place, so Pulumi takes it as usual, and it is what keeps the stack safe. A
// marker outside Pulumi's lock folder says whether the run lives, and a record beside the marker says which lock file
// is that run's. Only a file so recorded is ever deleted. Its name is random and never used again, so a deletion that
// comes late harms nobody. Nothing fences Pulumi's writes.
package pulumi

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/driver"
)

// Open finds the lock that a command line of Pulumi's will take. The target is zero if it takes none, and on Pulumi
// Cloud, which has leases of its own.
func Open(argv []string) (driver.Target, error) {
	c, err := parse(argv)
	if err != nil || len(c.stacks()) == 0 {
		return driver.Target{}, err
	}
	dir, err := filepath.Abs(c.value("cwd"))
	if err != nil {
		return driver.Target{}, err
	}
	p, err := findProject(dir)
	if err != nil {
		return driver.Target{}, err
	}
	backendURL, err := p.backendURL()
	if err != nil || isCloud(backendURL) {
		return driver.Target{}, err
	}
	if backendURL == "" {
		return driver.Target{}, errors.New("neither Pulumi.yaml nor a login that lockd can read names a backend; " +
			"set PULUMI_BACKEND_URL")
	}
	where, err := locationOf(backendURL, dir)
	if err != nil {
		return driver.Target{}, err
	}
	files, err := where.open(dir)
	if err != nil {
		return driver.Target{}, err
	}
	var locks []*lock
	for _, reference := range c.stacks() {
		s, err := p.findStack(reference, backendURL)
		if err != nil {
			return driver.Target{}, err
		}
		locks = append(locks, newLock(where, files, s))
	}
	return targetOf(locks), nil
}

// targetOf takes one lock or two. Every run takes two in the same order, so that no two runs hold one each.
func targetOf(locks []*lock) driver.Target {
	slices.SortFunc(locks, byName)
	first, last := locks[0], locks[len(locks)-1]
	target := driver.Target{Name: first.name, Lock: first, StartPaused: true, Check: first.check}
	if last.name != first.name {
		target.Lock, target.OtherNames = pair{first, last}, []string{last.name}
	}
	return target
}

func isCloud(backendURL string) bool {
	if backendURL == "" {
		return os.Getenv("PULUMI_ACCESS_TOKEN") != ""
	}
	return strings.HasPrefix(backendURL, "https://") || strings.HasPrefix(backendURL, "http://")
}

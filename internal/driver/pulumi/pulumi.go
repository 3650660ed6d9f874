// Package pulumi makes the lock of a Pulumi stack in a file://, s3://, gs:// or azblob:// backend free itself.
package pulumi

import (
	"errors"
	"os"
	"path"
	"path/filepath"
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
	where, err := placeOf(backendURL, dir)
	if err != nil {
		return driver.Target{}, err
	}
	s, err := p.findStack(c.stacks()[0], backendURL)
	if err != nil {
		return driver.Target{}, err
	}
	return driver.Target{Name: driver.Name(path.Join("pulumi", where.path(), s.project, s.name))}, nil
}

func isCloud(backendURL string) bool {
	if backendURL == "" {
		return os.Getenv("PULUMI_ACCESS_TOKEN") != ""
	}
	return strings.HasPrefix(backendURL, "https://") || strings.HasPrefix(backendURL, "http://")
}

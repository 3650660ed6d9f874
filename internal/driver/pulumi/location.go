package pulumi

import (
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// location is where a backend keeps its files.
type location struct {
	scheme string
	// bucket is empty for a folder of this machine.
	bucket string
	// root is that folder, or the prefix of the bucket's keys.
	root    string
	options url.Values
}

// locationOf reads a backend's URL as Pulumi, run in dir, does. Its errors leave out the URL, which may hold a
// password.
func locationOf(backendURL, dir string) (location, error) {
	scheme, rest, _ := strings.Cut(backendURL, "://")
	switch scheme {
	case "file":
		return folderLocation(rest, dir), nil
	case "s3", "gs", "azblob":
		u, err := url.Parse(backendURL)
		if err != nil || u.Host == "" {
			return location{}, fmt.Errorf("the backend's URL is not like %s://BUCKET/PREFIX", scheme)
		}
		below := strings.TrimLeft(strings.TrimSuffix(u.Path, "/")+"/", "/")
		return location{scheme: scheme, bucket: u.Host, root: u.Query().Get("prefix") + below, options: u.Query()}, nil
	}
	return location{}, fmt.Errorf("lockd looks after Pulumi's locks on file://, s3://, gs:// and azblob://, "+
		"and this backend is %.12q", scheme)
}

func folderLocation(address, dir string) location {
	root, query, _ := strings.Cut(address, "?")
	options, _ := url.ParseQuery(query) // Pulumi too skips what it cannot read
	below, inHome := strings.CutPrefix(root, "~")
	if inHome {
		root = userHome() + below
	}
	if !filepath.IsAbs(root) {
		root = filepath.Join(dir, root)
	}
	return location{scheme: "file", root: filepath.Clean(root), options: options}
}

// path is for a lease's name.
func (p location) path() string {
	if p.scheme == "azblob" { // many accounts have a container of one name
		return path.Join(p.scheme, p.azureAccount(), p.bucket, p.root)
	}
	return path.Join(p.scheme, p.bucket, p.root)
}

// object returns the name that a file below the root has in the [store].
func (p location) object(file string) string {
	if p.bucket == "" {
		return filepath.Join(p.root, file)
	}
	return p.root + file
}

// address shows a file to a person.
func (p location) address(file string) string {
	if p.bucket == "" {
		return p.object(file)
	}
	return p.scheme + "://" + p.bucket + "/" + p.object(file)
}

// isOn reads an option that is true or false. Pulumi refuses any other value.
func (p location) isOn(option string) bool {
	on, _ := strconv.ParseBool(p.options.Get(option))
	return on
}

// refuseOptions names an option of the URL's that is not among the known ones.
func (p location) refuseOptions(known string) error {
	for _, option := range slices.Sorted(maps.Keys(p.options)) {
		if !slices.Contains(strings.Fields(known), option) {
			return fmt.Errorf("lockd cannot honour the option %.40q of the backend's URL", option)
		}
	}
	return nil
}

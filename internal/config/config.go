// Package config reads lockd's configuration: one YAML document of at most 1 MiB, which may be empty.
//
//	policies:
//	  - match: "prod/**"      # required
//	    ttl: 5m               # above zero, at most 24h
//	    soft_timeout: 15m     # before timeout; 0s lifts what an earlier entry set
//	    timeout: 20m          # 0s lifts what an earlier entry set
//	    unwatched_ttl: 6h     # above zero
//	    on_crash: review      # or release
//	    on_loss: kill         # or interrupt
//	    share_plans: true     # or false
//	    keep_versions: 100
//	access:
//	  - name: ci              # required, and unique
//	    token_sha256: 9f86…   # one or a list; or else oidc, with issuer, audience and claims
//	    write: ["prod/**"]    # and read, and admin
//	notify:
//	  - match: "prod/**"      # required
//	    url: https://…        # or url_file
//	    secret: …             # or secret_file; signs each message
//
// A name's policy starts from [lease.DefaultPolicy]. Every entry that matches applies, in order, so later
// entries win, key by key. Anchors, aliases and "<<" work.
//
// A pattern matches a whole name, byte for byte: letter case and the encoding of accents count.
// "*" stands for any text within one segment, or none.
// "**" must be a segment by itself, and stands for any number of segments, or none:
//
//	prod/*       prod/db, but neither prod nor prod/eu/db
//	prod/**      prod, prod/db and prod/eu/db, but not production
//	**/db        db, prod/db and prod/eu/db
//	prod/db-*    prod/db-1 and prod/db-
//	**           every name
//
// There are no other wildcards. The characters ? [ ] { } \ and a leading ! or ^ are refused, so that a pattern
// in another dialect cannot silently match nothing; where a name holds one of them, put "*" in its place.
//
// A bad file is refused whole, with its line and the likely fix. A soft_timeout that is not before the timeout
// of the same entry is such a fault. When the two come from different entries the file loads, the run gets an
// earlier soft timeout from [lease.Policy.Timeouts], and `lockd lint` reports the pair.
package config

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/pkg/lease"
)

const maxFileMiB = 1

// Config is a file that has been read. It never changes, so goroutines may share it.
type Config struct {
	policies  []policyEntry
	access    []Rule
	hasAccess bool
	notify    []notifyEntry
	receivers []Receiver
}

// Load reads the file at path. A fault in its content is a [*yamlfile.Error].
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("reading the configuration: %w", err)
	}
	defer file.Close()
	config, err := read(path, file)
	if err != nil {
		return nil, err
	}
	config.receivers, err = loadReceivers(path, config.notify)
	if err != nil {
		return nil, err
	}
	return config, nil
}

// Parse is [Load] for content that is already in memory; file names it in errors and sources.
// It reads no other file, so its result has no receivers.
func Parse(file string, data []byte) (*Config, error) {
	return read(file, bytes.NewReader(data))
}

// Policy returns the rules in force for name. A nil Config gives the defaults.
func (c *Config) Policy(name string) lease.Policy {
	policy := lease.DefaultPolicy()
	if c == nil {
		return policy
	}
	for i := range c.policies {
		e := &c.policies[i]
		if e.match.matches(name) {
			e.applyTo(&policy)
		}
	}
	return policy
}

func read(name string, r io.Reader) (*Config, error) {
	config, err := decode(name, r)
	if err != nil {
		return nil, err
	}
	for _, e := range config.policies {
		conflict := Conflict{Soft: e.soft, Hard: e.hard}
		if conflict.exists() {
			return nil, &yamlfile.Error{File: name, Line: e.soft.Field.Line(), Reason: conflict.explain()}
		}
	}
	return config, nil
}

// decode checks everything except that a soft timeout comes before the hard one, which the linter reports itself.
func decode(name string, r io.Reader) (*Config, error) {
	file, err := yamlfile.Read(name, r, maxFileMiB)
	if err != nil {
		return nil, err
	}
	config := &Config{}
	documents := 0
	err = file.Documents(func(root yamlfile.Node) error {
		documents++
		if documents > 1 {
			return file.Errorf(root, "a second YAML document starts here; "+
				"remove the --- above it and keep one list of policies")
		}
		return readKeys(file, root, "the file", config.sections(file))
	})
	if err != nil {
		return nil, err
	}
	return config, nil
}

// sections lists the top-level keys.
func (c *Config) sections(file yamlfile.File) []key {
	return []key{
		{"policies", func(list yamlfile.Node) (err error) {
			c.policies, err = readMatchEntries(file, list, readPolicyEntry)
			return err
		}},
		{"access", func(list yamlfile.Node) (err error) {
			c.hasAccess = true
			c.access, err = readAccess(file, list)
			return err
		}},
		{"notify", func(list yamlfile.Node) (err error) {
			c.notify, err = readNotify(file, list)
			return err
		}},
	}
}

// Package backup writes and reads the file that `lockd backup` makes. It is a tar archive, so that a person can get
// a state out of it with no lockd:
//
//	lockd-backup.json     the Header
//	names/1/name.json     a Name
//	names/1/7.gz          its version 7 as it is stored; 7.enc if that is encrypted
//	names/2/…
//	sha256                the hash of every byte before this file's content
//
// A backup that its daemon could not finish ends with failure.txt instead.
package backup

import (
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// format is the version of the layout above, and of the JSON in it.
const format = 1

const (
	headerFile  = "lockd-backup.json"
	sumFile     = "sha256"
	failureFile = "failure.txt"
)

// Header describes a backup as it begins.
type Header struct {
	Format int       `json:"format"`
	MadeAt time.Time `json:"made_at"`
	// Key is the ID of the key under which state was last written, if it was encrypted.
	Key string `json:"key,omitempty"`
	// Bytes is about the size of all the versions that follow.
	Bytes int64 `json:"bytes"`
	// Freezes are those that were in force.
	Freezes []lease.Freeze `json:"freezes,omitempty"`
}

// Name is one name as of one moment.
type Name struct {
	lease.Archive
	// Current is the version that is the state, or 0.
	Current uint64 `json:"current"`
	// Versions is oldest first.
	Versions []Version `json:"versions"`
}

// Version describes one version.
type Version struct {
	lease.Version
	// Stored is the size of its file. It has none if it records a deletion, or was damaged.
	Stored int64 `json:"stored"`
	// Salt is what an encrypted version needs beside its key and its name.
	Salt string `json:"salt,omitempty"`
}

func nameFile(position int) string { return fmt.Sprintf("names/%d/name.json", position) }

func (v Version) file(position int) string {
	if v.Key != "" {
		return fmt.Sprintf("names/%d/%d.enc", position, v.Number)
	}
	return fmt.Sprintf("names/%d/%d.gz", position, v.Number)
}

// Summary is what a backup holds.
type Summary struct {
	MadeAt   time.Time `json:"made_at"`
	Names    int       `json:"names"`
	Versions int       `json:"versions"`
	// Held counts the leases that were held, which a restore ends.
	Held int `json:"held"`
	// Keys has the IDs of the keys that it takes to read all the versions.
	Keys []string `json:"keys"`
	// Damaged lists the versions whose content was left out.
	Damaged []Damaged `json:"damaged"`
}

// Damaged is a version that could not be read.
type Damaged struct {
	Name    string `json:"name"`
	Version uint64 `json:"version"`
}

func (s *Summary) add(n Name) {
	s.Names++
	s.Versions += len(n.Versions)
	s.Held += n.Held
	for _, v := range n.Versions {
		if v.Stored == 0 && !v.Deleted {
			s.Damaged = append(s.Damaged, Damaged{n.Name, v.Number})
		} else if v.Key != "" && !slices.Contains(s.Keys, v.Key) {
			s.Keys = append(s.Keys, v.Key)
		}
	}
}

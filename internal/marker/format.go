package marker

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// format is that of the marks which this version writes. Format 1 has only the lease's fields, and no heartbeat.
const format = 2

// Info is Terraform's LockInfo.
type Info struct {
	ID, Operation, Info, Who, Version string
	Created                           time.Time
	Path                              string
}

// mark is lockd's part of a marker.
type mark struct {
	Format int `json:"format"`
	// ID repeats the lock's, since in some backends a mark outlives its lock.
	ID  string         `json:"id"`
	TTL lease.Duration `json:"ttl"`
	// Beat rises with each write, so that no two have the same content.
	Beat      uint64 `json:"beat"`
	Operation string `json:"operation"`
	Reason    string `json:"reason,omitempty"`
	URL       string `json:"url,omitempty"`
	// Stamp is the service's time at the read before this write. It stands in where the service keeps no time.
	Stamp time.Time `json:"stamp,omitzero"`
	// LandBy is the service's time up to which this write cannot have followed a successor: see [landBy].
	LandBy time.Time `json:"land_by,omitzero"`

	Store string `json:"store,omitempty"`
	Name  string `json:"name,omitempty"`
	Lease string `json:"lease,omitempty"`
	Token uint64 `json:"token,omitempty"`
}

// kind is what lies in a cell.
type kind int

const (
	free kind = iota
	unreadable
	// foreign is a lock that lockd did not write.
	foreign
	// leased is a marker of format 1, beating one of this format, and newer one of a later format.
	leased
	beating
	newer
)

// reading is a cell as one read found it.
type reading struct {
	cell.Lock
	kind kind
	info Info
	mark mark
	// sent and answered are by this machine's clock.
	sent, answered time.Time
}

func parse(lock cell.Lock) reading {
	r := reading{Lock: lock}
	if lock.Version == "" {
		return r
	}
	err := json.Unmarshal(lock.Info, &r.info)
	if err != nil || r.info.ID == "" {
		return reading{Lock: lock, kind: unreadable}
	}
	var m mark
	err = json.Unmarshal(lock.Mark, &m)
	ttl := time.Duration(m.TTL)
	switch {
	case m.Format > format:
		r.kind = newer
	case err == nil && m.Format == 1 && m.Lease != "":
		r.kind, r.mark = leased, m
	case err == nil && m.Format == format && m.ID == r.info.ID && ttl > 0 && ttl <= lease.MaxTTL:
		r.kind, r.mark = beating, m
	default:
		r.kind = foreign
	}
	return r
}

// written is when the marker was last written by the service's clock, or zero if that is not known.
func (r reading) written() time.Time {
	if r.Written.IsZero() {
		return r.mark.Stamp
	}
	return r.Written
}

// timed reports whether the service's clock tells the marker's age.
func (r reading) timed() bool { return !r.written().IsZero() && !r.Now.IsZero() }

func (r reading) ttl() time.Duration { return time.Duration(r.mark.TTL) }

func (r reading) isOwn(id string) bool { return r.kind == beating && r.mark.ID == id }

// run describes the lock's holder.
func (r reading) run(name string) lease.Lease {
	return lease.Lease{
		Name: name, ID: clip(r.info.ID), Who: clip(cmp.Or(r.info.Who, "someone")),
		Operation: clip(cmp.Or(r.mark.Operation, r.info.Operation)), Reason: clip(r.mark.Reason),
		URL: clipURL(r.mark.URL), AcquiredAt: r.info.Created,
	}
}

func encode(info Info, m mark) cell.Content {
	var content cell.Content
	content.Info, _ = json.Marshal(info) // neither holds anything that could fail
	content.Mark, _ = json.Marshal(m)
	return content
}

func markOf(h leaser.Holder, beat uint64) mark {
	return mark{
		Format: format, ID: h.ID, TTL: lease.Duration(h.TTL), Beat: beat,
		Operation: clip(h.Operation), Reason: clip(h.Reason), URL: clipURL(h.URL),
		Store: h.Lease.Store, Name: h.Lease.Name, Lease: h.Lease.ID, Token: h.Lease.Token,
	}
}

package marker

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// format is the version of the metadata that this lockd writes. Format 1 has only the lease's fields, and no heartbeat.
const format = 2

// Info is Terraform's LockInfo.
type Info struct {
	ID, Operation, Info, Who, Version string
	Created                           time.Time
	Path                              string
}

// metadata is lockd's part of a marker.
type metadata struct {
	Format int `json:"format"`
	// ID repeats the lock's, since in some backends the metadata outlives its lock.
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

// kind classifies the content of a cell.
type kind int

const (
	free kind = iota
	unreadable
	// foreign is a lock that lockd did not write.
	foreign
	// format1 is an older lockd's marker, which has no heartbeat.
	format1
	// format2 is a marker with a heartbeat, as this lockd writes.
	format2
	newerFormat
)

// snapshot is one read of a cell, parsed.
type snapshot struct {
	cell.Record
	kind kind
	info Info
	meta metadata
	// sent and answered are the times of the read by this machine's clock.
	sent, answered time.Time
}

func parse(record cell.Record) snapshot {
	r := snapshot{Record: record}
	if record.Version == "" {
		return r
	}
	err := json.Unmarshal(record.Info, &r.info)
	if err != nil || r.info.ID == "" {
		return snapshot{Record: record, kind: unreadable}
	}
	var m metadata
	err = json.Unmarshal(record.Meta, &m)
	ttl := time.Duration(m.TTL)
	switch {
	case m.Format > format:
		r.kind = newerFormat
	case err == nil && m.Format == 1 && m.Lease != "":
		r.kind, r.meta = format1, m
	case err == nil && m.Format == format && m.ID == r.info.ID && ttl > 0 && ttl <= lease.MaxTTL:
		r.kind, r.meta = format2, m
	default:
		r.kind = foreign
	}
	return r
}

// written is when the marker was last written by the service's clock, or zero if that is not known.
func (r snapshot) written() time.Time {
	if r.Written.IsZero() {
		return r.meta.Stamp
	}
	return r.Written
}

// timed reports whether the service's clock tells the marker's age.
func (r snapshot) timed() bool { return !r.written().IsZero() && !r.Now.IsZero() }

func (r snapshot) ttl() time.Duration { return time.Duration(r.meta.TTL) }

func (r snapshot) isOwn(id string) bool { return r.kind == format2 && r.meta.ID == id }

// run describes the lock's holder.
func (r snapshot) run(name string) lease.Lease {
	return lease.Lease{
		Name: name, ID: clip(r.info.ID), Who: clip(cmp.Or(r.info.Who, "someone")),
		Operation: clip(cmp.Or(r.meta.Operation, r.info.Operation)), Reason: clip(r.meta.Reason),
		URL: clipURL(r.meta.URL), AcquiredAt: r.info.Created,
	}
}

func encode(info Info, m metadata) cell.Content {
	var content cell.Content
	content.Info, _ = json.Marshal(info) // neither holds anything that could fail
	content.Meta, _ = json.Marshal(m)
	return content
}

func metadataOf(h leaser.Holder, beat uint64) metadata {
	return metadata{
		Format: format, ID: h.ID, TTL: lease.Duration(h.TTL), Beat: beat,
		Operation: clip(h.Operation), Reason: clip(h.Reason), URL: clipURL(h.URL),
		Store: h.Lease.Store, Name: h.Lease.Name, Lease: h.Lease.ID, Token: h.Lease.Token,
	}
}

// Anyone who can write to a backend chooses the text of its locks and notes, and some backends hold little.
const maxText, maxURL = 512, 1024

func clip(s string) string { return text.Clip(s, maxText) }

func clipURL(s string) string { return text.Clip(s, maxURL) }

package tflock

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/adapter"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// markerFormat is that of [mark]. A lock with any other is foreign.
const markerFormat = 1

// lockInfo is the content of a .tflock object. With a mark it is a marker: one that lockd wrote.
type lockInfo struct {
	ID, Operation, Info, Who, Version string
	Created                           time.Time
	Path                              string
	Lockd                             mark
}

// mark says under which lease a marker was written.
type mark struct {
	Format int    `json:"format"`
	Store  string `json:"store"`
	Name   string `json:"name"`
	Lease  string `json:"lease"`
	Token  uint64 `json:"token"`
}

func (l *Lock) marker(h adapter.Holder, own mark) []byte {
	name := text.ShellWord(h.Name)
	body, _ := json.Marshal(lockInfo{ // it holds nothing that could fail
		ID: l.ID, Operation: h.Operation, Who: h.Who, Version: "lockd", Created: time.Now().UTC(), Path: l.Backend.Bucket + "/" + l.StateKey, Lockd: own,
		Info: fmt.Sprintf("lockd run holds this lock for %s. `lockd status %s` shows whether that run is alive. "+
			"If it is not, put `lockd run --` before this command, which clears the lock. Do not force-unlock it.", describe.Holder(h.Lease), name),
	})
	return body
}

// judge returns nil if found is the marker of a lease that has ended, and so may be replaced.
func (l *Lock) judge(ctx context.Context, h adapter.Holder, own mark, found lockInfo) error {
	m := found.Lockd
	switch {
	case m.Format == 0:
		return l.foreign(found, "lockd did not write it")
	case m.Format != own.Format:
		return l.foreign(found, "a newer lockd wrote it")
	case m.Store != own.Store || m.Name != own.Name:
		return l.foreign(found, "it was written under a lease that this lockd did not grant")
	case m.Lease == own.Lease:
		return adapter.ErrOwnRun(l.address())
	case h.Shared:
		return l.judgeShared(ctx, h, found)
	case m.Token >= own.Token:
		return l.foreign(found, "it was written under a later lease than this run's")
	}
	return nil
}

// judgeShared is for a lease that proves nothing about others: S3's lock has one holder, so shared runs take turns.
func (l *Lock) judgeShared(ctx context.Context, h adapter.Holder, found lockInfo) error {
	status, err := h.Client.Status(ctx, h.Name)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(status.Holders, func(other lease.Lease) bool { return other.ID == found.Lockd.Lease }); i >= 0 {
		return adapter.Busy{Lock: found.ID, Message: fmt.Sprintf("%s admits one run at a time, even under shared leases, and is held by %s: %s",
			l.address(), describe.Holder(status.Holders[i]), describe.Life(status.Holders[i], time.Now()))}
	}
	if found.Lockd.Token < h.Token {
		return nil
	}
	for ended, err := range h.Ended(ctx) {
		if err != nil || ended.ID == found.Lockd.Lease {
			return err
		}
	}
	return l.foreign(found, "it was written under a later lease than this run's")
}

func (l *Lock) foreign(found lockInfo, why string) adapter.Busy {
	if found.ID == "" {
		return adapter.Busy{Lock: "unreadable", Message: l.address() + " is not a lock that lockd can read, so it never removes it. " +
			"If you are sure that no run holds it, delete that object"}
	}
	const most = 200 // anyone who can write to the bucket chooses these
	return adapter.Busy{Lock: found.ID, Message: fmt.Sprintf("%s is held by %s (%s, for %s); %s, so lockd cannot tell whether its holder is alive, "+
		"and never removes it. If you are sure that it is dead: terraform force-unlock %s",
		l.address(), text.Clip(cmp.Or(found.Who, "someone"), most), text.Clip(found.Operation, most), describe.Span(time.Since(found.Created)), why,
		text.ShellWord(text.Clip(found.ID, most)))}
}

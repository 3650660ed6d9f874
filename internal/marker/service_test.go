package marker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/pkg/lease"
)

// quirks is how one kind of service departs from an exact cell.
type quirks struct {
	name string
	// createsOnMatch is MinIO's write to a missing key, and deletesAny its delete.
	createsOnMatch, deletesAny bool
	// timeless keeps no time of a write, and dateless tells no time at all.
	timeless, dateless bool
	// oneObject keeps the note in the lock's object, and the metadata after an unlock, as a Kubernetes Lease does.
	oneObject bool
	// hidesMissing refuses the read of a missing lock, as S3 does to one who may not list.
	hidesMissing bool
	// throttles takes one write a second, as GCS does.
	throttles bool
	// untested is a service whose writes a run must test.
	untested bool
	// These three fail that test.
	ignoresAbsent, ignoresMatch, refusesMatch bool
}

var (
	aws        = quirks{name: "aws", deletesAny: true}
	awsNoList  = quirks{name: "aws-no-list", deletesAny: true, hidesMissing: true}
	minio      = quirks{name: "minio", createsOnMatch: true, deletesAny: true, untested: true}
	dynamodb   = quirks{name: "dynamodb", timeless: true}
	gcs        = quirks{name: "gcs", throttles: true}
	kubernetes = quirks{name: "kubernetes", timeless: true, oneObject: true}
	noClock    = quirks{name: "no-clock", timeless: true, dateless: true}

	everyService = []quirks{aws, awsNoList, minio, dynamodb, gcs, kubernetes, noClock}
)

var errUnavailable = errors.New("503 service unavailable")

// service is a cell in memory that answers at once. Its clock is hours off, and may run at another rate.
type service struct {
	quirks
	server string
	began  time.Time
	offset time.Duration
	rate   float64
	// changed is told of each lock that replaces or removes another.
	changed func(from, to string)

	mu      sync.Mutex
	lock    cell.Record
	holder  string
	updated time.Time
	updates int
	note    []byte
}

func newService(q quirks) *service {
	return &service{quirks: q, began: time.Now(), offset: -7*time.Hour + 300*time.Millisecond, rate: 1}
}

func (s *service) clock() time.Time {
	return s.began.Add(s.offset + time.Duration(float64(time.Since(s.began))*s.rate))
}

func (s *service) date() time.Time {
	if s.dateless {
		return time.Time{}
	}
	return s.clock().Truncate(cell.Resolution)
}

func (s *service) Describe() cell.Description {
	return cell.Description{
		Name: "test/state", Address: s.name + "://state.tflock", Path: "state", Server: s.server,
		ConditionalSwap: !s.untested, ConditionalDelete: !s.deletesAny, NoWriteTime: s.timeless,
	}
}

func (s *service) Read(context.Context) (cell.Record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lock.Version == "" && s.hidesMissing {
		return cell.Record{}, cell.ErrRefused
	}
	found := s.lock
	found.Now = s.date()
	return found, nil
}

func (s *service) Swap(_ context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	overlooked := s.ignoresAbsent
	if old != "" {
		overlooked = s.ignoresMatch || (s.createsOnMatch && s.lock.Version == "")
	}
	switch {
	case old != "" && s.refusesMatch:
		return cell.Receipt{}, cell.ErrUnsupported
	case old != s.lock.Version && !overlooked:
		return cell.Receipt{}, cell.ErrChanged
	case s.throttles && old != "" && time.Since(s.updated) < time.Second:
		return cell.Receipt{}, errUnavailable
	}
	s.put(content)
	return cell.Receipt{Version: s.lock.Version, Now: s.date()}, nil
}

func (s *service) put(content cell.Content) {
	if s.oneObject && content.Meta == nil {
		content.Meta = s.lock.Meta
	}
	s.updated = time.Now()
	version := cell.Version(fmt.Sprintf("%.8x", sha256.Sum256(cell.Join(content))))
	s.lock = cell.Record{Content: content, Version: version}
	if !s.timeless {
		s.lock.Written = s.date()
	}
	s.touch()
	s.passTo(parse(cell.Record{Version: "any", Content: cell.Content{Info: content.Info}}).info.ID)
}

func (s *service) passTo(id string) {
	from := s.holder
	s.holder = id
	if s.changed != nil && from != "" && from != id {
		s.changed(from, id)
	}
}

func (s *service) touch() {
	s.updates++
	if s.oneObject && s.lock.Version != "" {
		s.lock.Version = cell.Version(strconv.Itoa(s.updates))
	}
}

func (s *service) Delete(_ context.Context, found cell.Record, until time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.deletesAny && !until.IsZero() && s.clock().After(until):
		return errors.New("the request has expired")
	case !s.deletesAny && s.lock.Version != "" && found.Version != s.lock.Version:
		return cell.ErrChanged
	}
	s.empty()
	return nil
}

func (s *service) empty() {
	left := s.lock.Meta
	s.lock = cell.Record{}
	if s.oneObject {
		s.lock.Meta = left
	}
	s.passTo("")
}

// unlock is plain Terraform's, and force-unlock.
func (s *service) unlock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.empty()
}

// set writes a lock whatever lies there.
func (s *service) set(content cell.Content) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.put(content)
}

// heldBy returns the ID of the lock, or "".
func (s *service) heldBy() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holder
}

func (s *service) ReadNote(context.Context) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.note, nil
}

func (s *service) WriteNote(_ context.Context, note []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note = note
	s.touch()
	return nil
}

func (s *service) DeleteNote(ctx context.Context) error { return s.WriteNote(ctx, nil) }

// plainLock is what Terraform writes by itself.
func plainLock(id, who string) cell.Content {
	info := Info{ID: id, Operation: "OperationTypeApply", Who: who, Version: "1.15.5", Created: time.Now()}
	return cell.Content{Info: encode(info, metadata{}).Info}
}

// call names a method of a cell. A swap that creates is told from one that replaces.
type call int

const (
	read call = iota
	create
	replace
	remove
	readingNote
	writingNote
	calls
)

// link is one process's way to a service. transmit decides what becomes of each request, and calls land to deliver it.
type link struct {
	*service
	transmit func(ctx context.Context, c call, land func() error) error
}

// over makes a call whose request may land after the caller has given up on it.
func over[T any](ctx context.Context, l link, c call, request func() (T, error)) (T, error) {
	answer := make(chan T, 2) // a request may land twice
	err := l.transmit(ctx, c, func() error {
		value, err := request()
		answer <- value
		return err
	})
	if err != nil {
		var none T
		return none, err
	}
	return <-answer, nil
}

func (l link) Read(ctx context.Context) (cell.Record, error) {
	return over(ctx, l, read, func() (cell.Record, error) { return l.service.Read(ctx) })
}

func (l link) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	c := replace
	if old == "" {
		c = create
	}
	return over(ctx, l, c, func() (cell.Receipt, error) { return l.service.Swap(ctx, old, content) })
}

func (l link) Delete(ctx context.Context, found cell.Record, until time.Time) error {
	return l.transmit(ctx, remove, func() error { return l.service.Delete(ctx, found, until) })
}

func (l link) ReadNote(ctx context.Context) ([]byte, error) {
	return over(ctx, l, readingNote, func() ([]byte, error) { return l.service.ReadNote(ctx) })
}

func (l link) WriteNote(ctx context.Context, note []byte) error {
	return l.transmit(ctx, writingNote, func() error { return l.service.WriteNote(ctx, note) })
}

func (l link) DeleteNote(ctx context.Context) error { return l.WriteNote(ctx, nil) }

// daemon knows the leases of one name.
type daemon struct {
	mu    sync.Mutex
	live  []lease.Lease
	ended []lease.Ended
}

func (d *daemon) Live(context.Context) ([]lease.Lease, error) { return d.live, nil }

func (d *daemon) Ended(_ context.Context, matches func(lease.Ended) bool) (*lease.Ended, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.ended {
		if matches(e) {
			return &e, nil
		}
	}
	return nil, nil
}

// end records an ending. A lease's first is the one that counts.
func (d *daemon) end(id string, end lease.End) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ended = append(d.ended, lease.Ended{Lease: lease.Lease{ID: id}, End: end})
}

package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/rest"
)

const (
	// leasePrefix is what a Lease's name has before that of its state's Secret.
	leasePrefix = "lock-"
	// maxUpdates bounds the attempts at writing the note while others change the Lease.
	maxUpdates = 8
)

// leaseCell is a cell whose version is the Lease's resourceVersion. As with Terraform, an unlock keeps the object.
type leaseCell struct {
	api  *api
	name string
	// labels are those of a Lease that lockd creates.
	labels map[string]string
	// last caches the Lease as it was last seen, so that a write to that version needs no read.
	last atomic.Pointer[leaseObject]
}

func (c *leaseCell) Describe() cell.Description {
	return cell.Description{
		Name:            driver.Name("kubernetes/" + c.api.namespace + "/" + strings.TrimPrefix(c.name, leasePrefix)),
		Address:         "kubernetes://" + c.api.namespace + "/" + c.name,
		ConditionalSwap: true, ConditionalDelete: true, NoWriteTime: true,
	}
}

func versionOf(l leaseObject) cell.Version {
	if l.Spec.Holder == nil {
		return ""
	}
	return cell.Version(l.Metadata.ResourceVersion)
}

func (c *leaseCell) call(ctx context.Context, call rest.Call) (leaseObject, rest.Reply, error) {
	l, reply, err := rest.JSON[leaseObject](ctx, &c.api.client, call)
	if err != nil {
		return leaseObject{}, reply, err
	}
	if l.Metadata.ResourceVersion == "" {
		return leaseObject{}, reply, errors.New("the cluster's answer is not a Lease")
	}
	l.stored = reply.Body
	c.last.Store(&l)
	return l, reply, nil
}

func (c *leaseCell) get(ctx context.Context) (leaseObject, time.Time, error) {
	l, reply, err := c.call(ctx, get(c.api.leaseURL(c.name)))
	if reply.Status == http.StatusNotFound {
		l.Metadata.Name, l.Metadata.Labels = c.name, c.labels
		err = nil
	}
	return l, reply.Now, err
}

// put returns [cell.ErrChanged] unless the Lease is as it was read. Its uid keeps a deleted one from being made again.
func (c *leaseCell) put(ctx context.Context, l leaseObject) (cell.Receipt, error) {
	body, err := l.encode()
	if err != nil {
		return cell.Receipt{}, err
	}
	call := send(http.MethodPut, c.api.leaseURL(c.name), body)
	if l.stored == nil {
		call = send(http.MethodPost, c.api.leaseURL(""), body)
	}
	written, reply, err := c.call(ctx, call)
	if reply.Status == http.StatusConflict || (reply.Status == http.StatusNotFound && l.stored != nil) {
		err = cell.ErrChanged
	}
	return cell.Receipt{Version: versionOf(written), Now: reply.Now}, err
}

// cachedOrGet returns a copy of the Lease: the cached one if that is held at version, and else the cluster's.
func (c *leaseCell) cachedOrGet(ctx context.Context, version cell.Version) (leaseObject, error) {
	last := c.last.Load()
	if version != "" && last != nil && versionOf(*last) == version {
		return last.clone(), nil
	}
	l, _, err := c.get(ctx)
	return l.clone(), err
}

func (c *leaseCell) Read(ctx context.Context) (cell.Record, error) {
	l, now, err := c.get(ctx)
	if err != nil || l.Spec.Holder == nil {
		return cell.Record{Now: now}, err
	}
	found := cell.Record{Version: versionOf(l), Now: now}
	found.Info, found.Meta = l.annotation(infoAnnotation), l.annotation(metaAnnotation)
	if idIn(found.Info) != *l.Spec.Holder {
		// Someone has put another holder into the Lease, so lockd's part no longer describes it.
		found.Meta, found.UnlockID = nil, *l.Spec.Holder
	}
	return found, nil
}

func idIn(info []byte) string {
	var lock struct{ ID string }
	_ = json.Unmarshal(info, &lock) // what is no LockInfo has no ID
	return lock.ID
}

func (c *leaseCell) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	l, err := c.cachedOrGet(ctx, old)
	if err != nil {
		return cell.Receipt{}, err
	}
	if versionOf(l) != old {
		return cell.Receipt{}, cell.ErrChanged
	}
	l.Spec.Holder = new(idIn(content.Info))
	l.annotate(infoAnnotation, content.Info)
	l.annotate(metaAnnotation, content.Meta)
	return c.put(ctx, l)
}

func (c *leaseCell) Delete(ctx context.Context, found cell.Record, _ time.Time) error {
	l, err := c.cachedOrGet(ctx, found.Version)
	switch {
	case err != nil, l.Spec.Holder == nil:
		return err
	case versionOf(l) != found.Version:
		return cell.ErrChanged
	}
	l.Spec.Holder = nil
	l.annotate(infoAnnotation, nil)
	l.annotate(metaAnnotation, nil)
	_, err = c.put(ctx, l)
	return err
}

func (c *leaseCell) ReadNote(ctx context.Context) ([]byte, error) {
	l, _, err := c.get(ctx)
	return l.annotation(noteAnnotation), err
}

func (c *leaseCell) DeleteNote(ctx context.Context) error { return c.WriteNote(ctx, nil) }

func (c *leaseCell) WriteNote(ctx context.Context, note []byte) error {
	for range maxUpdates {
		l, err := c.cachedOrGet(ctx, "")
		if err != nil || (note == nil && l.annotation(noteAnnotation) == nil) {
			return err
		}
		l.annotate(noteAnnotation, note)
		_, err = c.put(ctx, l)
		if !errors.Is(err, cell.ErrChanged) {
			return err
		}
	}
	return errors.New("the Lease changes faster than its note can be written")
}

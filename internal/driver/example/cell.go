package example

import (
	"context"
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
)

// lockCell is the lock of one state.
type lockCell struct {
	service *service
	key     string
}

func (c lockCell) Describe() cell.Description {
	return cell.Description{
		Name: driver.Name("example/" + c.key), Address: "example://" + c.key, Path: c.key,
		ConditionalSwap: true, ConditionalDelete: true,
	}
}

func (c lockCell) Read(context.Context) (found cell.Record, err error) {
	now, err := c.service.call(c.key, func(o *object) error {
		found = cell.Record{Version: o.version, Content: cell.Split(o.lock), Written: o.written}
		return nil
	})
	found.Now = now
	return found, err
}

func (c lockCell) Swap(_ context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	var version cell.Version
	now, err := c.service.call(c.key, func(o *object) error {
		if o.version != old {
			return cell.ErrChanged
		}
		c.service.writes++
		version = cell.Version(strconv.Itoa(c.service.writes))
		*o = object{lock: cell.Join(content), note: o.note, version: version, written: time.Now()}
		return nil
	})
	return cell.Receipt{Version: version, Now: now}, err
}

func (c lockCell) Delete(_ context.Context, found cell.Record, _ time.Time) error {
	_, err := c.service.call(c.key, func(o *object) error {
		if o.version != "" && o.version != found.Version {
			return cell.ErrChanged
		}
		*o = object{note: o.note}
		return nil
	})
	return err
}

func (c lockCell) ReadNote(context.Context) (note []byte, err error) {
	_, err = c.service.call(c.key, func(o *object) error {
		note = o.note
		return nil
	})
	return note, err
}

func (c lockCell) WriteNote(_ context.Context, note []byte) error {
	_, err := c.service.call(c.key, func(o *object) error {
		o.note = note
		return nil
	})
	return err
}

func (c lockCell) DeleteNote(ctx context.Context) error { return c.WriteNote(ctx, nil) }

package pulumi

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/cell"
)

// fileCell is a marker in a folder. Its clock is the file system's, which on a network share is the server's.
type fileCell struct{ name, path, notePath string }

func (c fileCell) Describe() cell.Description {
	return cell.Description{
		Name: c.name, Address: c.path, Path: c.path, ConditionalSwap: true, ConditionalDelete: true,
	}
}

func (c fileCell) Read(context.Context) (cell.Record, error) {
	// The clock is read first, so that a pause here cannot make a marker seem older than it is.
	now := c.now()
	body, written, err := readFile(c.path)
	if err != nil {
		return cell.Record{}, refusal(err)
	}
	return cell.Record{Version: versionOf(body), Content: cell.Split(body), Written: written, Now: now}, nil
}

// now is the time that a new file gets, or zero if none can be made.
func (c fileCell) now() time.Time {
	file, err := os.CreateTemp(filepath.Dir(c.path), ".clock")
	if err != nil {
		return time.Time{}
	}
	defer os.Remove(file.Name())
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func versionOf(body []byte) cell.Version {
	if body == nil {
		return ""
	}
	return cell.Version(fmt.Sprintf("%x", sha256.Sum256(body)))
}

func (c fileCell) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	body := cell.Join(content)
	err := c.change(ctx, func(found cell.Version) error {
		if found != old {
			return cell.ErrChanged
		}
		return replaceFile(c.path, body)
	})
	if err != nil {
		return cell.Receipt{}, err
	}
	return cell.Receipt{Version: versionOf(body), Now: c.now()}, nil
}

func (c fileCell) Delete(ctx context.Context, old cell.Record, _ time.Time) error {
	return c.change(ctx, func(found cell.Version) error {
		switch found {
		case "":
			return nil
		case old.Version:
			return os.Remove(c.path)
		}
		return cell.ErrChanged
	})
}

// change calls apply with the marker's version, while no other lockd can change it.
func (c fileCell) change(ctx context.Context, apply func(cell.Version) error) error {
	guard, err := lockFileAt(ctx, c.path+".guard")
	if err != nil {
		return refusal(err)
	}
	defer guard.Close()
	defer os.Remove(guard.Name()) // such folders are often kept in Git
	body, _, err := readFile(c.path)
	if err != nil {
		return refusal(err)
	}
	return refusal(apply(versionOf(body)))
}

// lockFileAt returns a file that is locked until it is closed. Its holder may remove it first.
func lockFileAt(ctx context.Context, path string) (*os.File, error) {
	for {
		file, err := create(path)
		if err != nil {
			return nil, err
		}
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil && isStillAt(file, path) {
			return file, nil
		}
		file.Close()
		if err != nil && !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("locking %s: %w: %w", path, err, cell.ErrUnsupported)
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another process has %s locked: %w", path, ctx.Err())
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func isStillAt(file *os.File, path string) bool {
	opened, openedErr := file.Stat()
	there, thereErr := os.Stat(path)
	return openedErr == nil && thereErr == nil && os.SameFile(opened, there)
}

// create leaves the permissions to the umask, as Pulumi does, since several users may share the folder.
func create(path string) (*os.File, error) {
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
}

// replaceFile leaves the old content or the new even if the power fails. An empty marker would never go stale.
func replaceFile(path string, body []byte) error {
	file, err := create(path + "." + rand.Text())
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, writeErr := file.Write(body)
	err = errors.Join(writeErr, file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

func refusal(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w: %w", cell.ErrRefused, err)
	}
	return err
}

func (c fileCell) ReadNote(context.Context) ([]byte, error) {
	note, _, err := readFile(c.notePath)
	return note, err
}

func (c fileCell) WriteNote(_ context.Context, note []byte) error {
	return replaceFile(c.notePath, note)
}

func (c fileCell) DeleteNote(context.Context) error { return unlessMissing(os.Remove(c.notePath)) }

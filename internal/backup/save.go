package backup

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Verify reads a backup to its end, and says what it holds if all of it is sound.
func Verify(from io.Reader) (Summary, error) {
	r, err := NewReader(from)
	if err != nil {
		return Summary{}, err
	}
	return r.rest()
}

func (r *Reader) rest() (Summary, error) {
	for {
		if _, err := r.Next(); err == io.EOF { //nolint:errorlint // a broken connection wraps EOF too
			return r.Summary, nil
		} else if err != nil {
			return Summary{}, err
		}
	}
}

// Copy passes on to w the backup that source writes, and verifies it on the way.
// It tells progress how many bytes have come, and about how many will.
func Copy(w io.Writer, source func(io.Writer) error, progress func(done, about int64)) (Summary, error) {
	from, to := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		to.CloseWithError(source(to))
	}()
	defer func() { from.Close(); <-ended }()
	tee := &meteredWriter{Writer: w, tell: progress}
	r, err := NewReader(bufio.NewReaderSize(io.TeeReader(from, tee), 256<<10))
	if err != nil {
		return Summary{}, err
	}
	tee.about = r.Bytes
	return r.rest()
}

type meteredWriter struct {
	io.Writer
	done, about int64
	tell        func(done, about int64)
}

func (m *meteredWriter) Write(p []byte) (int, error) {
	m.done += int64(len(p))
	m.tell(m.done, m.about)
	return m.Writer.Write(p)
}

// SaveWhole puts what write writes at path, for its owner only, once it has succeeded and all is on disk.
func SaveWhole(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; name a file, or - for stdout", path)
	} else if err == nil {
		// A link stays a link, to the new backup.
		if path, err = filepath.EvalSymlinks(path); err != nil {
			return err
		}
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	partial, err := os.CreateTemp(dir.Name(), ".lockd-backup-*.partial")
	if err != nil {
		return err
	}
	if err = write(partial); err == nil {
		err = partial.Sync()
	}
	if err = errors.Join(err, partial.Close()); err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return dir.Sync()
}

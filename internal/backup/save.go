package backup

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// SaveWhole replaces the file at path atomically with what write writes, once that has succeeded and is on disk.
// Only its owner can read the file.
func SaveWhole(path string, write func(io.Writer) error) error {
	info, err := os.Stat(path)
	if err == nil {
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a plain file; name a file, or - for stdout", path)
		}
		// Replace the target of a link, and not the link.
		path, err = filepath.EvalSymlinks(path)
		if err != nil {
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
	err = write(partial)
	if err == nil {
		err = partial.Sync()
	}
	err = errors.Join(err, partial.Close())
	if err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(partial.Name()))
	}
	return dir.Sync()
}

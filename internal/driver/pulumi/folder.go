package pulumi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
)

// folder is the store of a file:// backend. Its objects are absolute paths.
type folder struct{}

// attributes ends the name of the file that Pulumi's storage library keeps beside each of its own.
const attributes = ".attrs"

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (folder) List(_ context.Context, prefix string) (files []string, err error) {
	err = filepath.WalkDir(prefix, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, attributes) {
			files = append(files, path)
		}
		return unlessMissing(err)
	})
	return files, err
}

func (folder) Read(_ context.Context, path string) ([]byte, error) {
	body, _, err := readFile(path)
	return body, err
}

func (folder) Delete(_ context.Context, path string) error {
	fileErr := os.Remove(path)
	attributesErr := os.Remove(path + attributes)
	return cmp.Or(unlessMissing(fileErr), unlessMissing(attributesErr))
}

func (folder) Cell(leaseName, path, notePath string) cell.Cell {
	return fileCell{leaseName, path, notePath}
}

// readFile returns nil if there is no such file.
func readFile(path string) (body []byte, written time.Time, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, written, unlessMissing(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, written, err
	}
	body, err = io.ReadAll(io.LimitReader(file, cell.MaxSize))
	return body, info.ModTime(), err
}

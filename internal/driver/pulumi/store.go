package pulumi

import (
	"context"
	"fmt"
	"os"

	"github.com/lockd/lockd/internal/cell"
)

// store is a backend's small files, by their full names.
type store interface {
	Cell(leaseName, object, noteObject string) cell.Cell
	// List returns every object whose name begins with a prefix that ends in "/".
	List(ctx context.Context, prefix string) ([]string, error)
	// Read returns nil if there is no such object.
	Read(ctx context.Context, object string) ([]byte, error)
	// Delete succeeds if there is no such object.
	Delete(ctx context.Context, object string) error
}

// open reaches the place as Pulumi, run in dir, does. It sends no request.
func (p location) open(dir string) (store, error) {
	switch p.scheme {
	case "s3":
		return p.openS3(dir)
	case "gs":
		return p.openGCS(dir)
	case "azblob":
		return p.openAzure(dir)
	}
	// Pulumi refuses a folder that is missing. If lockd made it, a mistyped one would pass for a new backend.
	_, err := os.Stat(p.root)
	if err != nil {
		return nil, fmt.Errorf("the backend's folder: %w", err)
	}
	return folder{}, p.refuseOptions("no_tmp_dir create_dir dir_file_mode metadata")
}

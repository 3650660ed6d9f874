package pulumi

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/text"
)

// locksDir/PROJECT/STACK holds a stack's lock files.
const locksDir = ".pulumi/locks/organization"

// lockFile is one of Pulumi's own locks. Only path is set if it cannot be read.
type lockFile struct {
	// path is below the backend's root. Its last part is random and never used again.
	path               string
	PID                int
	Username, Hostname string
	Timestamp          time.Time
}

// lockDirs returns where Pulumi may put the stack's lock files.
func (l *lock) lockDirs(ctx context.Context) ([]string, error) {
	known := l.dirs.Load()
	if known != nil {
		return *known, nil
	}
	meta, err := l.store.Read(ctx, l.location.object(".pulumi/meta.yaml"))
	if err != nil {
		return nil, err
	}
	dirs := []string{path.Join(locksDir, l.stack.project, l.stack.name)}
	if meta == nil { // the backend is new, or has the layout from before projects
		dirs = append(dirs, path.Join(".pulumi/locks", l.stack.name))
	}
	l.dirs.Store(&dirs)
	return dirs, nil
}

// files returns the stack's lock files.
func (l *lock) files(ctx context.Context) ([]lockFile, error) {
	dirs, err := l.lockDirs(ctx)
	if err != nil {
		return nil, err
	}
	var files []lockFile
	for _, dir := range dirs {
		found, err := l.filesIn(ctx, dir)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

// maxFiles bounds the reads in a folder that others fill. One file is enough to keep a run waiting.
const maxFiles = 32

func (l *lock) filesIn(ctx context.Context, dir string) ([]lockFile, error) {
	prefix := l.location.object(dir) + "/"
	objects, err := l.store.List(ctx, prefix)
	if err != nil {
		return nil, err
	}
	var files []lockFile
	for _, object := range objects {
		name := strings.TrimPrefix(object, prefix)
		if name == "" || strings.Contains(name, "/") || len(files) == maxFiles {
			continue
		}
		body, err := l.store.Read(ctx, object)
		if err != nil {
			return nil, err
		}
		if body != nil {
			files = append(files, parseLockFile(dir+"/"+name, body))
		}
	}
	return files, nil
}

func parseLockFile(path string, body []byte) lockFile {
	file := lockFile{path: path}
	err := json.Unmarshal(body, &file)
	if err != nil {
		return lockFile{path: path}
	}
	return file
}

func (l *lock) delete(ctx context.Context, file lockFile) error {
	return l.store.Delete(ctx, l.location.object(file.path))
}

func (f lockFile) holder() string {
	const most = 200 // anyone who can write to the backend chooses these
	if f.PID == 0 {
		return "a file that lockd cannot read"
	}
	return text.Printable(fmt.Sprintf("%s@%s (pid %d, for %s)", text.Clip(f.Username, most),
		text.Clip(f.Hostname, most), f.PID, describe.Span(time.Since(f.Timestamp))))
}

// isComplete is false of a file that Pulumi is still writing, and is about to rename.
func (f lockFile) isComplete() bool { return path.Ext(f.path) == ".json" }

package tfconfig

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields that lead to the backend, from Terraform's planfile.proto. OpenTofu's are the same.
const (
	planBackend      = 13
	backendType      = 1
	backendConfig    = 2
	backendWorkspace = 3
	valueMsgpack     = 1
)

const maxPlan = 1 << 30

func readPlan(path string) (State, error) {
	archive, err := zip.OpenReader(path)
	if errors.Is(err, zip.ErrFormat) {
		return State{}, errors.New("it is encrypted, or is not a plan")
	}
	if err != nil {
		return State{}, err
	}
	defer archive.Close()
	entry, err := fs.Stat(archive, "tfplan")
	if err != nil {
		return State{}, err
	}
	if entry.Size() > maxPlan {
		return State{}, fmt.Errorf("it is larger than %d MiB", maxPlan>>20)
	}
	plan, err := fs.ReadFile(archive, "tfplan")
	if err != nil {
		return State{}, err
	}
	backend := field(plan, planBackend)
	s := State{
		Type:      string(field(backend, backendType)),
		Workspace: string(field(backend, backendWorkspace)),
		Source:    path,
		Planned:   madeAt(path, entry.ModTime()),
	}
	var config map[string]any // on its way to JSON
	err = msgpack.Unmarshal(field(field(backend, backendConfig), valueMsgpack), &config)
	if s.Type == "" || err != nil {
		return State{}, errors.New("it names no backend")
	}
	s.Config, err = json.Marshal(config)
	return s, err
}

// writingTime allows for a file that is closed a little after its first entry was dated.
const writingTime = 200 * time.Millisecond

// madeAt goes by the time inside the archive, since a download gives the file a new one. That time is cut to whole
// seconds, so the file's own is taken where the two agree. Otherwise the plan counts as the older, to be safe.
func madeAt(path string, inside time.Time) time.Time {
	file, err := os.Stat(path)
	if err == nil && file.ModTime().After(inside) && file.ModTime().Sub(inside) < time.Second+writingTime {
		return file.ModTime()
	}
	return inside
}

// field returns the bytes of a protobuf message's field, or nil if it has none or is damaged.
func field(message []byte, number protowire.Number) (value []byte) {
	for len(message) > 0 {
		found, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil
		}
		if found == number && kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(message[protowire.SizeTag(number):])
		}
		message = message[length:]
	}
	return value
}

package faulty

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

// Folder is the content of an embedded store's files, by name.
type Folder map[string][]byte

// ReadFolder copies the files of a store that is not being written to. Of an open one, that is what a kill leaves.
func ReadFolder(t testing.TB, dir string) Folder {
	t.Helper()
	files, err := os.ReadDir(dir)
	must(t, err)
	f := Folder{}
	for _, file := range files {
		f[file.Name()], err = os.ReadFile(filepath.Join(dir, file.Name()))
		must(t, err)
	}
	return f
}

// WriteTo makes dir hold just these files, and returns it.
func (f Folder) WriteTo(t testing.TB, dir string) string {
	t.Helper()
	must(t, os.RemoveAll(dir))
	must(t, os.Mkdir(dir, 0o700))
	for name, data := range f {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return dir
}

// Damage replaces one of the files as a bad disk or a careless person might, and says how.
// older is the same store at an earlier time.
func (f Folder) Damage(older Folder, random *rand.Rand) (how string) {
	name := []string{"lockd.db", "lockd.db", "lockd.db", "lockd.journal", "lockd.receipt"}[random.IntN(5)]
	data := bytes.Clone(f[name])
	used := max(1, len(bytes.TrimRight(data, "\x00")))
	at, size := random.IntN(used), os.Getpagesize()
	page := data[at/size*size : min(len(data), (at/size+1)*size)]
	kind := random.IntN(20)
	switch {
	case kind < 4:
		how = "a bit flipped"
		data[at] ^= 1 << random.IntN(8)
	case kind < 9:
		how = "a bit flipped at the start of a page"
		page[random.IntN(min(len(page), 96))] ^= 1 << random.IntN(8)
	case kind < 11:
		how = "a page zeroed"
		clear(page)
	case kind < 13:
		how = "a page of noise"
		_, _ = rand.NewChaCha8([32]byte{byte(at)}).Read(page)
	case kind < 15:
		how = "an older page"
		copy(page, older[name][min(at/size*size, len(older[name])):])
	case kind == 15:
		how = "its end zeroed"
		clear(data[at:])
	case kind == 16:
		how, data = "cut short", data[:at]
	case kind == 17:
		how, data = "an older copy", older[name]
	case kind == 18:
		how, data = "emptied", nil
	default:
		delete(f, name)
		return name + " removed"
	}
	f[name] = data
	return fmt.Sprintf("%s with %s at %d", name, how, at)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package backup

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/lockd/lockd/pkg/lease"
)

func named(name string, versions ...Version) Name {
	return Name{Archive: lease.Archive{Name: name, Held: 1}, Versions: versions}
}

func version(number uint64, stored int64, key string) Version {
	return Version{Version: lease.Version{Number: number, Key: key}, Stored: stored}
}

func written(t *testing.T, names ...Name) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := NewWriter(&file, Header{})
	for _, n := range names {
		err = errors.Join(err, w.Name(n))
		for _, v := range n.Versions {
			if v.Stored > 0 {
				err = errors.Join(err, w.Content(v, bytes.NewReader(make([]byte, v.Stored))))
			}
		}
	}
	err = errors.Join(err, w.Close())
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func sample(t *testing.T) []byte {
	return written(t, named("a", version(1, 10, ""), version(2, 0, ""), version(4, 512, "k")), named("b"))
}

func refusal(file []byte) string {
	_, err := Verify(bytes.NewReader(file))
	invalid, ok := errors.AsType[*lease.InvalidError](err)
	if ok {
		return invalid.Reason
	}
	return ""
}

func TestSummaryCountsWhatWasWritten(t *testing.T) {
	got, err := Verify(iotest.OneByteReader(bytes.NewReader(sample(t))))
	want := Summary{
		MadeAt:   got.MadeAt,
		Names:    2,
		Versions: 3,
		Held:     2,
		Keys:     []string{"k"},
		Damaged:  []Damaged{{"a", 2}},
	}
	if err != nil || !reflect.DeepEqual(got, want) || got.MadeAt.IsZero() {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryCutAndEveryChangedByteIsRefused(t *testing.T) {
	file := sample(t)
	for i := range file {
		got := refusal(file[:i])
		if !strings.Contains(got, "truncated") {
			t.Fatalf("cut to %d of %d bytes: got %q", i, len(file), got)
		}
		changed := slices.Clone(file)
		changed[i] ^= 4
		if refusal(changed) == "" {
			t.Fatalf("a change at byte %d goes unnoticed", i)
		}
	}
}

func TestWhatLockdDoesNotWriteIsRefused(t *testing.T) {
	unlisted := named("a", version(1, 1, ""))
	unlisted.Current = 2
	for i, c := range []struct {
		file []byte
		want string
	}{
		{[]byte(`{"version": 4}`), "not a lockd backup"},
		{
			bytes.Replace(sample(t), []byte(`"format":1,"made_at":"2`), []byte(`"format":2,"made_at":"x`), 1),
			"format 2 and this lockd reads up to 1",
		},
		{append(sample(t), sample(t)...), "more after its end"},
		{written(t, named("a"), named("a")), "names/2/name.json"},
		{written(t, named("a/../b")), "names/1/name.json"},
		{written(t, named("a", version(2, 1, ""), version(2, 1, ""))), "names/1/name.json"},
		{written(t, unlisted), "names/1/name.json"},
	} {
		got := refusal(c.file)
		if !strings.Contains(got, c.want) {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestFileAppearsOnlyWhenWhole(t *testing.T) {
	dir, whole := t.TempDir(), sample(t)
	path, link := filepath.Join(dir, "backup"), filepath.Join(dir, "latest")
	save := func(path string, content []byte, failure error) error {
		return SaveWhole(path, func(w io.Writer) error {
			source := func(w io.Writer) error {
				_, _ = w.Write(content)
				return failure
			}
			_, err := Copy(w, source, func(int64, int64) {})
			return err
		})
	}
	wantFiles := func(count int, content []byte) {
		t.Helper()
		files, _ := os.ReadDir(dir)
		got, _ := os.ReadFile(path)
		if len(files) != count || !bytes.Equal(got, content) {
			t.Errorf("the folder has %v, and the backup %d bytes", files, len(got))
		}
	}
	err := save(path, whole[:2000], os.ErrDeadlineExceeded)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("a source that failed gave %v", err)
	}
	wantFiles(0, nil)
	err = errors.Join(save(path, written(t), nil), os.Symlink(path, link), save(link, whole, nil))
	if err != nil {
		t.Fatal(err)
	}
	truncatedErr := save(path, whole[:2000], nil)
	failedErr := save(path, whole, os.ErrDeadlineExceeded)
	folderErr := save(dir, whole, nil)
	if truncatedErr == nil || failedErr == nil || folderErr == nil {
		t.Error("a short backup, a failed one, or one onto a folder was saved")
	}
	wantFiles(2, whole)
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup is %v, %v", info, err)
	}
}

package state

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

var (
	oldKey = base64.StdEncoding.EncodeToString(noise(1, keyBytes))
	newKey = base64.StdEncoding.EncodeToString(noise(2, keyBytes))
)

func idOf(text string) string {
	k, _ := parseKey(text)
	return k.id()
}

func loadKeys(t *testing.T, text string) (*Keys, error) {
	path := filepath.Join(t.TempDir(), "keys")
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return LoadKeys(path)
}

func (w world) tryKeys(lines ...string) error {
	keys, err := loadKeys(w.T, strings.Join(lines, "\n"))
	w.ok(err)
	return w.UseKeys(w.Context(), keys)
}

// peer is another daemon on the same store, with these lines in its key file, or with none.
func (w world) peer(lines ...string) world {
	w.Helper()
	w.Store = w.daemon(w.store, w.limits)
	if len(lines) > 0 {
		w.ok(w.tryKeys(lines...))
	}
	return w
}

func TestKeyFileReadsAsPeopleSaveIt(t *testing.T) {
	asHex := hex.EncodeToString(noise(2, keyBytes))
	for _, text := range []string{
		newKey + "\n" + oldKey,
		"\ufeff" + newKey + "\r\n" + oldKey + "\r\n",
		newKey + "\r" + oldKey,
		strings.ToUpper(asHex) + "\n" + oldKey,
		`"` + newKey + "\"\n'" + oldKey + "'",
		strings.NewReplacer("=", "", "+", "-", "/", "_").Replace(newKey + "\n" + oldKey),
		"# keys\n\n\t" + newKey + "\u00a0 # since May\n\n" + oldKey + "  \nLOST 0A0b0c0d\n",
	} {
		keys, err := loadKeys(t, text)
		if err != nil || !slices.Equal(keys.IDs(), []string{idOf(newKey), idOf(oldKey)}) {
			t.Errorf("%q: got %v, %v", text, keys, err)
		}
	}
}

func TestBadKeyFileIsRefusedAndNeverQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "holds no key",
		"# " + newKey:                         "holds no key",
		"lost 0a0b0c0d":                       "holds no key",
		newKey[:40]:                           "keys:1: this line is not one key",
		oldKey + "\n" + newKey + " " + oldKey: "keys:2:",
		`"` + newKey:                          "keys:1:",
		"lost " + newKey:                      "takes the ID",
		"\xff\xfea\x00":                       "UTF-16",
		strings.Repeat(newKey+"\n", 2000):     "at most 64 KiB",
	} {
		_, err := loadKeys(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), newKey[:8]) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
	_, err := LoadKeys(newKey)
	if err == nil || strings.Contains(err.Error(), newKey[:8]) {
		t.Errorf("a key in place of a path: %v", err)
	}
}

func encrypted(t *testing.T, s *streamCipher, plain []byte) []byte {
	var out bytes.Buffer
	w := s.encryptTo(&out)
	_, err := w.Write(plain)
	if err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestSegmentsOpenOnlyWhereTheyWereWritten(t *testing.T) {
	const whole = segmentBytes + tagBytes
	k := key(noise(1, keyBytes))
	open := func(s *streamCipher, blob []byte) ([]byte, error) {
		return io.ReadAll(s.decrypt(bytes.NewReader(blob), int64(len(blob))))
	}
	for _, size := range []int{1, segmentBytes - 1, segmentBytes, segmentBytes + 1, 3 * segmentBytes} {
		got, err := open(k.cipherFor("a", "salt"), encrypted(t, k.cipherFor("a", "salt"), noise(2, size)))
		if err != nil || !bytes.Equal(got, noise(2, size)) {
			t.Errorf("%d bytes come back as %d: %v", size, len(got), err)
		}
	}
	plain := noise(2, 3*segmentBytes)
	blob := encrypted(t, k.cipherFor("a", "salt"), plain)
	otherSalt := encrypted(t, k.cipherFor("a", "pepper"), plain)
	for harm, harmed := range map[string][]byte{
		"another key's":            encrypted(t, key(noise(2, keyBytes)).cipherFor("a", "salt"), plain),
		"another name's":           encrypted(t, k.cipherFor("b", "salt"), plain),
		"a segment of another":     slices.Concat(blob[:whole], otherSalt[whole:2*whole], blob[2*whole:]),
		"swapped segments":         slices.Concat(blob[whole:2*whole], blob[:whole], blob[2*whole:]),
		"a dropped segment":        slices.Concat(blob[:whole], blob[2*whole:]),
		"cut at a segment's end":   blob[:2*whole],
		"cut within a tag":         blob[:2*whole+3],
		"a segment after the last": slices.Concat(blob, blob[2*whole:]),
	} {
		got, err := open(k.cipherFor("a", "salt"), harmed)
		if err == nil || !bytes.HasPrefix(plain, got) {
			t.Errorf("%s: read %d bytes, and %v", harm, len(got), err)
		}
	}
}

func TestEncryptedStoreShowsNothingOfTheState(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.ok(w.tryKeys(oldKey))
		content := noise(3, chunkBytes+segmentBytes) // gzip stores noise as it is
		for range 2 {
			number := w.mustPut(content)
			if number != 1 {
				w.Errorf("a repeat became version %d", number)
			}
		}
		_, _ = w.put(lease.Claim{Lock: "unknown"}, content)
		w.want(0, content)
		w.want(2, content)
		var backup bytes.Buffer
		w.ok(w.Backup(w.Context(), &backup, false))
		digest := sha256.Sum256(content)
		for _, item := range append(w.keys(""), backend.Item{Key: "the backup", Value: backup.Bytes()}) {
			for what, trace := range map[string]string{
				"content": string(content[100:120]), "hash": hex.EncodeToString(digest[:]), "key": oldKey,
				"unkeyed fingerprint": fingerprint(nil, hex.EncodeToString(digest[:]), ""),
			} {
				if bytes.Contains(item.Value, []byte(trace)) {
					w.Errorf("%s holds the %s", item.Key, what)
				}
			}
		}
		w.wantNoLeak()
	})
}

// forge rewrites a name's current version as someone could who has the store and no key, checksum included.
func (w world) forge(name string, edit func(chunk []byte, meta *metadata) []byte) {
	m, _, err := w.readManifest(w.Context(), name)
	w.ok(err)
	e := &m.Entries[len(m.Entries)-1]
	chunk, meta := w.stored(name)
	chunk = edit(chunk, &meta)
	e.Stored, meta.CRC = int64(len(chunk)), crc32.ChecksumIEEE(chunk)
	_, err = w.backend.Commit(w.Context(), backend.Txn{Puts: []backend.Put{
		put(manifestKey(name), m),
		put(e.metadataKey(), meta),
		{Key: e.chunkKey(0), Value: chunk},
	}})
	w.ok(err)
}

func (w world) stored(name string) ([]byte, metadata) {
	content, err := w.Find(w.Context(), name, 0)
	w.ok(err)
	chunk, err := w.readChunk(w.Context(), content.entry.blob, 0)
	w.ok(err)
	return chunk, content.metadata
}

func TestForgedVersionNeverReadsAsAState(t *testing.T) {
	for forgery, edit := range map[string]func(w world, chunk []byte, meta *metadata) []byte{
		"another name's blob": func(w world, _ []byte, meta *metadata) []byte {
			chunk, other := w.stored("other")
			meta.Salt = other.Salt
			return chunk
		},
		"its first segment alone": func(_ world, chunk []byte, meta *metadata) []byte {
			meta.Size = segmentBytes / 2
			return chunk[:segmentBytes+tagBytes]
		},
		"a smaller size": func(_ world, chunk []byte, meta *metadata) []byte { meta.Size--; return chunk },
		"a larger size":  func(_ world, chunk []byte, meta *metadata) []byte { meta.Size++; return chunk },
		"no size":        func(_ world, chunk []byte, meta *metadata) []byte { meta.Size = 0; return chunk },
	} {
		t.Run(forgery, func(t *testing.T) {
			inWorld(t, LocalLimits, func(w world) {
				w.ok(w.tryKeys(oldKey))
				w.mustPut(noise(1, 2*segmentBytes))
				_, err := w.Write(w.Context(), "other", lease.Claim{}, bytes.NewReader(noise(2, 2*segmentBytes)))
				w.ok(err)
				w.forge(name, func(chunk []byte, _ *metadata) []byte { return chunk })
				w.want(0, noise(1, 2*segmentBytes))
				w.forge(name, func(chunk []byte, meta *metadata) []byte { return edit(w, chunk, meta) })
				var got bytes.Buffer
				err = w.send(0, &got)
				if !errors.Is(err, ErrDamaged) || got.Len() > 0 {
					w.Errorf("read %d bytes, and %v", got.Len(), err)
				}
			})
		})
	}
}

func TestDaemonThatLacksTheKeyTouchesNoState(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		strangers := []world{w.peer(), w.peer(newKey)}
		w.ok(w.tryKeys(oldKey))
		w.mustPut([]byte("secret"))
		before := len(w.keys(""))
		for _, s := range strangers {
			_, unusedErr := s.Find(w.Context(), "unused", 0)
			_, writeErr := s.Write(w.Context(), "unused", lease.Claim{}, strings.NewReader("in the clear"))
			_, rekeyErr := s.Rekey(w.Context(), name)
			sendErr := s.send(0, io.Discard)
			deleteErr := s.Delete(w.Context(), name, lease.Claim{})
			keysErr := s.tryKeys(newKey)
			for call, err := range []error{sendErr, unusedErr, writeErr, rekeyErr, deleteErr, keysErr} {
				if !errors.Is(err, ErrSettings) || !strings.Contains(err.Error(), idOf(oldKey)) {
					w.Errorf("call %d gave %v", call, err)
				}
			}
			w.ok(s.Backup(w.Context(), io.Discard, false))
		}
		w.want(0, []byte("secret"))
		if len(w.keys("")) != before {
			w.Error("a stranger has written")
		}
	})
}

func (w world) wantKeys(want ...string) {
	w.Helper()
	states, err := w.List(w.Context(), "", "", 10, func(string) bool { return true })
	w.ok(err)
	if !slices.Equal(states[0].Keys, want) {
		w.Errorf("the keys in use are %q, want %q", states[0].Keys, want)
	}
}

func TestRotationKeepsEveryVersionReadable(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		contents := [][]byte{[]byte("plain"), noise(1, 2*chunkBytes), []byte("new")}
		w.mustPut(contents[0])
		behind, ahead := w.peer(oldKey, newKey), w.peer(newKey, oldKey)
		behind.mustPut(contents[1])
		ahead.mustPut(contents[2])
		number := behind.mustPut(contents[2])
		if number != 3 {
			w.Errorf("a repeat under the other key became version %d", number)
		}
		w.wantKeys(idOf(newKey), idOf(oldKey), noKey)
		before, err := w.Versions(w.Context(), name, 0)
		w.ok(err)

		for _, want := range []int{2, 0} {
			count, err := ahead.Rekey(w.Context(), name)
			if count != want || err != nil {
				w.Errorf("rekeyed %d, want %d: %v", count, want, err)
			}
		}
		w.wantKeys(idOf(newKey))
		w.wantNoLeak()
		after, err := w.Versions(w.Context(), name, 0)
		w.ok(err)
		for i, v := range before.Versions {
			v.Key, v.SHA256 = idOf(newKey), ""
			if after.Versions[i] != v {
				w.Errorf("rekeying made %+v of %+v", after.Versions[i], v)
			}
			w.peer(newKey).want(v.Number, contents[v.Number-1])
		}

		_, err = w.peer(noKey, newKey).Rekey(w.Context(), name)
		w.ok(err)
		w.want(2, contents[1])
	})
}

func TestLostKeyCostsOnlyItsOwnVersions(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.mustPut([]byte("plain"))
		w.peer(oldKey).mustPut([]byte("lost"))
		w = w.peer(newKey, "lost "+idOf(oldKey))
		err := w.send(0, io.Discard)
		if !errors.Is(err, ErrSettings) {
			w.Errorf("the lost state reads as %v", err)
		}
		w.mustPut([]byte("from a copy"))
		count, err := w.Rekey(w.Context(), name)
		if count != 1 || !errors.Is(err, ErrSettings) {
			w.Errorf("rekeyed %d, and %v", count, err)
		}
		w.peer(newKey).want(0, []byte("from a copy"))
	})
}

func TestRekeyDoesNotUndoAWriteOrReviveAPrunedVersion(t *testing.T) {
	inWorld(t, Limits{Size: 1 << 20, Stored: 1 << 20, Name: 1}, func(w world) {
		w.mustPut([]byte("old"))
		w.ok(w.tryKeys(newKey))
		hook := func(txn backend.Txn, commit func() error) error {
			if txn.Puts[0].Key == manifestKey(name) {
				w.store.OnCommit.Store(nil)
				w.mustPut([]byte("new"))
			}
			return commit()
		}
		w.store.OnCommit.Store(&hook)
		_, err := w.Rekey(w.Context(), name)
		w.ok(err)
		w.want(0, []byte("new"))
		if !errors.Is(w.send(1, io.Discard), ErrNone) {
			w.Error("the pruned version is back")
		}
		w.wantNoLeak()
	})
}

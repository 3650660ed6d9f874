package state

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/parse"
)

const (
	keyBytes    = 32
	keyIDBytes  = 4
	maxKeysFile = 64 << 10
	// noKey stands where a key would, for state that is not encrypted.
	noKey = "none"
)

// Keys is what a key file says. The zero value has no key, and leaves state unencrypted.
type Keys struct {
	// ids has the ID of each line's key, in order, and an empty one for "none".
	ids  []string
	byID map[string]key
	// lost has the IDs of the keys that the file declares lost, so that the daemon may work without them.
	lost []string
}

type key []byte

// derive returns a key for one purpose, which reveals neither k nor the keys for other purposes.
func (k key) derive(salt, purpose string) []byte {
	derived, err := hkdf.Key(sha256.New, k, []byte(salt), "lockd "+purpose, keyBytes)
	if err != nil {
		panic(err) // only a length could be wrong
	}
	return derived
}

func (k key) id() string { return hex.EncodeToString(k.derive("", "key id")[:keyIDBytes]) }

// IDs returns the public names of the keys, in the file's order.
func (k *Keys) IDs() []string {
	ids := slices.Clone(k.ids)
	i := slices.Index(ids, "")
	if i >= 0 {
		ids[i] = noKey
	}
	return ids
}

// activeID returns the ID of the key for new versions, or "" if they are not encrypted.
func (k *Keys) activeID() string {
	if len(k.ids) == 0 {
		return ""
	}
	return k.ids[0]
}

// missingKeyError reports that what is encrypted with a key that k does not have.
func (k *Keys) missingKeyError(what, id string) error {
	if len(k.byID) == 0 {
		return fmt.Errorf("%w: %s is encrypted with key %s, and this daemon has no key; give it --state-key-file",
			ErrSettings, what, id)
	}
	return fmt.Errorf("%w: %s is encrypted with key %s, and this daemon's --state-key-file has only %s; "+
		"add that key to the file", ErrSettings, what, id, strings.Join(k.IDs(), ", "))
}

// LoadKeys reads a key file. Its errors never quote the content.
func LoadKeys(path string) (*Keys, error) {
	file, err := os.Open(path)
	if err != nil {
		_, isKey := parseKey(path)
		if isKey {
			err = errors.New("--state-key-file takes the path of a file, not a key")
		}
		return nil, fmt.Errorf("reading the key file: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxKeysFile+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the key file: %w", err)
	case len(data) > maxKeysFile:
		return nil, fmt.Errorf("%s: a key file has at most %d KiB", path, maxKeysFile>>10)
	case bytes.IndexByte(data, 0) >= 0:
		return nil, fmt.Errorf("%s: a key file is text in UTF-8, and this is binary or UTF-16; %s", path, howToMakeKey)
	}
	keys := &Keys{byID: map[string]key{}}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\ufeff", "").Replace(string(data))
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		err := keys.addLine(strings.Fields(line))
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
		}
	}
	if len(keys.ids) == 0 {
		return nil, fmt.Errorf("%s holds no key; %s", path, howToMakeKey)
	}
	return keys, nil
}

const howToMakeKey = "`openssl rand -base64 32` makes a key"

// addLine takes the words of one line of a key file.
func (k *Keys) addLine(words []string) error {
	switch {
	case len(words) == 0:
	case strings.EqualFold(words[0], "lost"):
		id, err := hex.DecodeString(strings.Join(words[1:], " "))
		if err != nil || len(id) != keyIDBytes {
			return errors.New("`lost` takes the ID of one key, as in `lost 1a2b3c4d`")
		}
		k.lost = append(k.lost, hex.EncodeToString(id))
	case len(words) == 1 && strings.EqualFold(words[0], noKey):
		k.ids = append(k.ids, "")
	default:
		parsed, ok := parseKey(words[0])
		if !ok || len(words) > 1 {
			return fmt.Errorf("this line is not one key of %d bytes, in base64 or hex; %s", keyBytes, howToMakeKey)
		}
		k.ids = append(k.ids, parsed.id())
		k.byID[parsed.id()] = parsed
	}
	return nil
}

// parseKey reads hex, or base64 in either alphabet, with or without padding and quotes.
func parseKey(text string) (key, bool) {
	text = parse.Unquote(text)
	decode := hex.DecodeString
	if len(text) != hex.EncodedLen(keyBytes) {
		text = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimSuffix(text, "="))
		decode = base64.RawStdEncoding.DecodeString
	}
	parsed, err := decode(text)
	return parsed, err == nil && len(parsed) == keyBytes
}

package config

import (
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

const (
	maxReceivers       = 32
	maxSecretFileBytes = 8 << 10
)

// Receiver is an address that is told of what goes wrong on some names. Its URL and its Secret must reach no log.
type Receiver struct {
	URL string
	// Secret is the key of the signature, or empty for none.
	Secret string
	// Source is the "file:line" of its first entry, by which people know it.
	Source   string
	patterns []pattern
}

// Matches reports whether the receiver wants to hear of a name.
func (r Receiver) Matches(name string) bool {
	return slices.ContainsFunc(r.patterns, func(p pattern) bool { return p.matches(name) })
}

// Receivers returns the notify section, with one receiver for each URL. A nil Config has none.
func (c *Config) Receivers() []Receiver {
	if c == nil {
		return nil
	}
	return c.receivers
}

// notifyEntry is one item of the notify list. Only [Load] reads its files, as only the daemon has them.
type notifyEntry struct {
	match       pattern
	url, secret secretSetting
	line        int
}

// secretSetting is a value that is given in place, or as the file that holds it.
type secretSetting struct{ text, file string }

func readNotify(file yamlfile.File, list yamlfile.Node) ([]notifyEntry, error) {
	entries, err := readMatchEntries(file, list, readNotifyEntry)
	if err != nil {
		return nil, err
	}
	if len(entries) > maxReceivers {
		return nil, fmt.Errorf("there are %d entries; the limit is %d", len(entries), maxReceivers)
	}
	return entries, nil
}

func readNotifyEntry(file yamlfile.File, item yamlfile.Node) (notifyEntry, error) {
	e := notifyEntry{line: item.Line()}
	trimmed := func(field yamlfile.Node) (string, error) {
		text, err := scalar(field)
		return strings.TrimSpace(text), err
	}
	err := readKeys(file, item, "a notify entry", []key{
		keyInto("match", &e.match, readPattern),
		keyInto("url", &e.url.text, trimmed),
		keyInto("url_file", &e.url.file, trimmed),
		keyInto("secret", &e.secret.text, trimmed),
		keyInto("secret_file", &e.secret.file, trimmed),
	})
	switch {
	case err != nil:
		return e, err
	case e.match == "":
		return e, file.Errorf(item, `this entry has no match; add one, such as match: "**" for every name`)
	case (e.url.text == "") == (e.url.file == ""):
		return e, file.Errorf(item, "this entry needs either url or url_file")
	case e.secret.text != "" && e.secret.file != "":
		return e, file.Errorf(item, "this entry has both secret and secret_file; remove one")
	case e.url.text != "" && !isWebURL(e.url.text):
		return e, file.Errorf(item.Get("url"), "url: %v", errNoWebURL)
	}
	return e, nil
}

var errNoWebURL = errors.New("this is not a URL that starts with https:// or http://")

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Hostname() != ""
}

// loadReceivers reads the entries' files, which are relative to the configuration at path.
func loadReceivers(path string, entries []notifyEntry) (receivers []Receiver, err error) {
	for _, e := range entries {
		r, err := e.load(path)
		if err != nil {
			return nil, &yamlfile.Error{File: path, Line: e.line, Reason: err.Error()}
		}
		same := slices.IndexFunc(receivers, func(other Receiver) bool { return other.URL == r.URL })
		switch {
		case same < 0:
			receivers = append(receivers, r)
		case receivers[same].Secret != r.Secret:
			reason := "the entry at " + receivers[same].Source + " has the same URL and another secret; use one"
			return nil, &yamlfile.Error{File: path, Line: e.line, Reason: reason}
		default:
			receivers[same].patterns = append(receivers[same].patterns, e.match)
		}
	}
	return receivers, nil
}

func (e notifyEntry) load(path string) (r Receiver, err error) {
	r = Receiver{Source: fmt.Sprintf("%s:%d", path, e.line), patterns: []pattern{e.match}}
	r.URL, err = e.url.load(filepath.Dir(path))
	if err == nil && !isWebURL(r.URL) {
		err = errNoWebURL
	}
	if err != nil {
		return r, fmt.Errorf("url_file: %w", err)
	}
	r.Secret, err = e.secret.load(filepath.Dir(path))
	if err != nil {
		return r, fmt.Errorf("secret_file: %w", err)
	}
	return r, nil
}

func (s secretSetting) load(dir string) (string, error) {
	if s.file == "" {
		return s.text, nil
	}
	if strings.Contains(s.file, "://") {
		return "", errors.New("this takes the path of a file, not a URL")
	}
	path := s.file
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSecretFileBytes+1))
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if err == nil && (text == "" || len(data) > maxSecretFileBytes) {
		err = fmt.Errorf("%s is empty, or larger than 8 KiB", path)
	}
	return text, err
}

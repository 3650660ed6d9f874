package config

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/pkg/lease"
)

// entry is one item of the policies list.
type entry struct {
	match      pattern
	settings   []func(*lease.Policy)
	soft, hard Timeout
}

func readPolicies(file yamlfile.File, list yamlfile.Node) ([]entry, error) {
	if !list.IsList() && !list.IsNull() {
		return nil, errors.New(`this must be a list; start each entry with a dash, as in - match: "prod/**"`)
	}
	var entries []entry
	for _, item := range list.Items() {
		e, err := readEntry(file, item)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func readEntry(file yamlfile.File, item yamlfile.Node) (entry, error) {
	type duration = lease.Setting[lease.Duration]
	r := &entryReader{file: file.Name}
	err := readKeys(file, item, "a policy", []key{
		{"match", r.readMatch},
		setting(r, "ttl", parseTTL, func(p *lease.Policy) *duration { return &p.TTL }),
		setting(r, "soft_timeout", parseDuration, func(p *lease.Policy) *duration { return &p.SoftTimeout }),
		setting(r, "timeout", parseDuration, func(p *lease.Policy) *duration { return &p.Timeout }),
		setting(r, "unwatched_ttl", parsePositive, func(p *lease.Policy) *duration { return &p.UnwatchedTTL }),
		setting(r, "on_crash", oneOf(lease.CrashRelease, lease.CrashReview),
			func(p *lease.Policy) *lease.Setting[lease.CrashAction] { return &p.OnCrash }),
		setting(r, "on_loss", oneOf(lease.LossInterrupt, lease.LossKill),
			func(p *lease.Policy) *lease.Setting[lease.LossAction] { return &p.OnLoss }),
		setting(r, "share_plans", parse.Switch, func(p *lease.Policy) *lease.Setting[bool] { return &p.SharePlans }),
		setting(r, "keep_versions", parseKeptVersions, func(p *lease.Policy) *lease.Setting[int] { return &p.KeepVersions }),
	})
	if err != nil {
		return entry{}, err
	}
	if r.match == "" {
		return entry{}, file.Errorf(item, `this policy has no match; add one, such as match: "**" for every name`)
	}
	var alone lease.Policy
	for _, set := range r.settings {
		set(&alone)
	}
	r.soft = Timeout{time.Duration(alone.SoftTimeout.Value), item.Get("soft_timeout")}
	r.hard = Timeout{time.Duration(alone.Timeout.Value), item.Get("timeout")}
	return r.entry, nil
}

type entryReader struct {
	entry
	file string
}

func (r *entryReader) readMatch(field yamlfile.Node) error {
	text, err := scalar(field)
	if err == nil {
		r.match, err = parsePattern(text)
	}
	return err
}

// setting returns the key that fills one field of a policy.
func setting[T comparable](r *entryReader, name string, read func(string) (T, error), target func(*lease.Policy) *lease.Setting[T]) key {
	return key{name, func(field yamlfile.Node) error {
		text, err := scalar(field)
		if err != nil {
			return err
		}
		value, err := read(text)
		if err != nil {
			return err
		}
		s := lease.Setting[T]{Value: value, Source: fmt.Sprintf("%s:%d", r.file, field.Line())}
		r.settings = append(r.settings, func(p *lease.Policy) { *target(p) = s })
		return nil
	}}
}

func parseDuration(text string) (lease.Duration, error) {
	var d lease.Duration
	err := d.UnmarshalText([]byte(text))
	return d, err
}

func parsePositive(text string) (lease.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d == 0 {
		return 0, errors.New("zero would end every lease at once; give a longer time, or remove the key for the default")
	}
	return d, err
}

func parseTTL(text string) (lease.Duration, error) {
	d, err := parsePositive(text)
	if time.Duration(d) > lease.MaxTTL {
		return 0, fmt.Errorf("%s is above the limit of %v; a live run renews its lease, so a few minutes are enough", text, lease.MaxTTL)
	}
	return d, err
}

// MaxKeptVersions keeps the list of a name's versions small enough for one commit.
const MaxKeptVersions = 300

func parseKeptVersions(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > MaxKeptVersions {
		return 0, fmt.Errorf("%.40q is not a whole number from 1 to %d", text, MaxKeptVersions)
	}
	return n, nil
}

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

// policyEntry is one item of the policies list.
type policyEntry struct {
	match pattern
	// settings has a function for each key of the entry, which sets that field of a policy.
	settings   []func(*lease.Policy)
	soft, hard Timeout
}

func (e *policyEntry) applyTo(policy *lease.Policy) {
	for _, set := range e.settings {
		set(policy)
	}
}

// policyReader is an entry that is being read, with the name of its file.
type policyReader struct {
	policyEntry
	file string
}

func readPolicyEntry(file yamlfile.File, item yamlfile.Node) (policyEntry, error) {
	type duration = lease.Setting[lease.Duration]
	r := &policyReader{file: file.Name}
	err := readKeys(file, item, "a policy", []key{
		keyInto("match", &r.match, readPattern),
		setting(r, "ttl", parseTTL, func(p *lease.Policy) *duration { return &p.TTL }),
		setting(r, "soft_timeout", parseDuration, func(p *lease.Policy) *duration { return &p.SoftTimeout }),
		setting(r, "timeout", parseDuration, func(p *lease.Policy) *duration { return &p.Timeout }),
		setting(r, "unwatched_ttl", parsePositive, func(p *lease.Policy) *duration { return &p.UnwatchedTTL }),
		setting(r, "on_crash", oneOf(lease.CrashRelease, lease.CrashReview),
			func(p *lease.Policy) *lease.Setting[lease.CrashAction] { return &p.OnCrash }),
		setting(r, "on_loss", oneOf(lease.LossInterrupt, lease.LossKill),
			func(p *lease.Policy) *lease.Setting[lease.LossAction] { return &p.OnLoss }),
		setting(r, "share_plans", parse.Switch, func(p *lease.Policy) *lease.Setting[bool] { return &p.SharePlans }),
		setting(r, "keep_versions", parseKeptVersions,
			func(p *lease.Policy) *lease.Setting[int] { return &p.KeepVersions }),
	})
	if err != nil {
		return policyEntry{}, err
	}
	if r.match == "" {
		return policyEntry{}, file.Errorf(item, `this policy has no match; add one, such as match: "**" for every name`)
	}
	var alone lease.Policy
	r.applyTo(&alone)
	r.soft = Timeout{time.Duration(alone.SoftTimeout.Value), item.Get("soft_timeout")}
	r.hard = Timeout{time.Duration(alone.Timeout.Value), item.Get("timeout")}
	return r.policyEntry, nil
}

// policyField points to one field of a policy.
type policyField[T comparable] func(*lease.Policy) *lease.Setting[T]

// setting returns the key that fills one field of a policy.
func setting[T comparable](r *policyReader, name string, read func(string) (T, error), target policyField[T]) key {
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
		return 0, errors.New("zero would end every lease at once; " +
			"give a longer time, or remove the key for the default")
	}
	return d, err
}

func parseTTL(text string) (lease.Duration, error) {
	d, err := parsePositive(text)
	if time.Duration(d) > lease.MaxTTL {
		return 0, fmt.Errorf("%s is above the limit of %v; "+
			"a live run renews its lease, so a few minutes are enough", text, lease.MaxTTL)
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

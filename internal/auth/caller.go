package auth

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config"
)

// identitySeparator joins the names of rules in an identity. It cannot be part of a rule's name.
const identitySeparator = "+"

// Caller is someone with roles. The zero value has none.
type Caller struct {
	rules []config.Rule
	// leaseName is set only by [Rules.Reader]. Such a caller may read that name, and has no role above read on any.
	leaseName string
}

// Identity names the rules that admit the caller.
func (c Caller) Identity() string {
	names := make([]string, len(c.rules))
	for i, rule := range c.rules {
		names[i] = rule.Name
	}
	return strings.Join(names, identitySeparator)
}

// Known reports whether the caller has authenticated.
func (c Caller) Known() bool { return len(c.rules) > 0 || c.leaseName != "" }

// Role returns the caller's highest role on name.
func (c Caller) Role(name string) (role config.Role) {
	for _, rule := range c.rules {
		role = max(role, rule.Role(name))
	}
	if c.leaseName != "" && (role > config.None || name == c.leaseName) {
		return config.Read
	}
	return role
}

// RoleEverywhere returns the highest role that the caller has on every name there could be.
func (c Caller) RoleEverywhere() (role config.Role) {
	for _, rule := range c.rules {
		role = max(role, rule.RoleEverywhere())
	}
	if c.leaseName != "" {
		return min(role, config.Read)
	}
	return role
}

// Prefixes narrows a listing of the names that start with prefix: every such name that the caller may read starts
// with one of the results. They are in byte order, and none starts with another.
func (c Caller) Prefixes(prefix string) (disjoint []string) {
	var readable []string
	if c.leaseName != "" {
		readable = append(readable, c.leaseName)
	}
	for _, rule := range c.rules {
		readable = append(readable, rule.Prefixes()...)
	}
	slices.Sort(readable)
	for _, p := range readable {
		if strings.HasPrefix(prefix, p) {
			return []string{prefix}
		}
		covered := len(disjoint) > 0 && strings.HasPrefix(p, disjoint[len(disjoint)-1])
		if strings.HasPrefix(p, prefix) && !covered {
			disjoint = append(disjoint, p)
		}
	}
	return disjoint
}

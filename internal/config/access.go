package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// Role is what a caller may do with a name. Each includes those before it.
type Role int

// The roles.
const (
	None Role = iota
	Read
	Write
	Admin
)

func (r Role) String() string { return [...]string{"none", "read", "write", "admin"}[r] }

// Rule is one entry of the access section. It has either Tokens or OIDC.
type Rule struct {
	Name   string
	Tokens [][sha256.Size]byte
	OIDC   *OIDC
	grants []grant
}

type grant struct {
	role  Role
	names pattern
}

// Access returns the rules, and whether there is an access section. An empty section admits nobody.
func (c *Config) Access() (rules []Rule, present bool) {
	if c == nil {
		return nil, false
	}
	return c.access, c.hasAccess
}

// Role returns the highest role that the rule gives on name.
func (r Rule) Role(name string) (role Role) {
	for _, g := range r.grants {
		if g.role > role && g.names.matches(name) {
			role = g.role
		}
	}
	return role
}

// RoleEverywhere returns the highest role that the rule gives on "**".
func (r Rule) RoleEverywhere() (role Role) {
	for _, g := range r.grants {
		if g.names == "**" {
			role = max(role, g.role)
		}
	}
	return role
}

// Prefixes returns texts such that every name on which the rule gives a role starts with one of them.
func (r Rule) Prefixes() (prefixes []string) {
	for _, g := range r.grants {
		head, _ := g.names.fixedEnds()
		prefixes = append(prefixes, head)
	}
	return prefixes
}

// CheckRuleName refuses a name that could be mistaken for another, or for several, in history.
func CheckRuleName(name string) error {
	valid, _ := regexp.MatchString(`^[\pL\pN][\pL\pN._@/-]{0,63}$`, name)
	if !valid {
		return fmt.Errorf("%.70q is not a name for a caller: "+
			"use 1 to 64 letters, digits and . _ @ / -, starting with a letter or digit", name)
	}
	return nil
}

// accessReader remembers the line of each name and token, since neither may come twice.
type accessReader struct {
	file   yamlfile.File
	names  map[string]int
	tokens map[[sha256.Size]byte]int
}

func readAccess(file yamlfile.File, list yamlfile.Node) (rules []Rule, err error) {
	if !list.IsList() && !list.IsNull() {
		return nil, errors.New("this must be a list; start each entry with a dash, as in - name: ci")
	}
	reader := accessReader{file, map[string]int{}, map[[sha256.Size]byte]int{}}
	for _, item := range list.Items() {
		rule, err := reader.readRule(item)
		if err != nil {
			return nil, err
		}
		other := slices.IndexFunc(rules, rule.disagreesOnIssuer)
		if other >= 0 {
			return nil, file.Errorf(item, "%s and %s have the same issuer, so they need the same jwks_url, "+
				"ca_file and token_file; two clusters need two issuers", rules[other].Name, rule.Name)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// disagreesOnIssuer reports whether two rules get the keys of one issuer from different places. That is refused,
// because a token signed with the keys from one place would also meet the other rule.
func (r Rule) disagreesOnIssuer(other Rule) bool {
	return r.OIDC != nil && other.OIDC != nil &&
		r.OIDC.Issuer.URL == other.OIDC.Issuer.URL && r.OIDC.Issuer != other.OIDC.Issuer
}

func (a accessReader) readRule(item yamlfile.Node) (r Rule, err error) {
	keys := []key{
		keyInto("name", &r.Name, a.readName),
		keyInto("token_sha256", &r.Tokens, a.readTokens),
		keyInto("oidc", &r.OIDC, func(field yamlfile.Node) (*OIDC, error) { return readOIDC(a.file, field) }),
	}
	for _, role := range []Role{Read, Write, Admin} {
		readGrant := func(value yamlfile.Node) error {
			if strings.Contains(value.Text(), ", ") {
				return errors.New(`this has a comma; write several patterns as a list, such as ["prod/**", "dev/**"]`)
			}
			names, err := parsePattern(value.Text())
			r.grants = append(r.grants, grant{role, names})
			return err
		}
		readGrants := func(field yamlfile.Node) error { return eachValue(a.file, field, readGrant) }
		keys = append(keys, key{role.String(), readGrants})
	}
	err = readKeys(a.file, item, "an access entry", keys)
	switch {
	case err != nil:
		return r, err
	case r.Name == "":
		return r, a.file.Errorf(item, "this access entry has no name; add one, such as name: ci")
	case r.OIDC == nil && r.Tokens == nil:
		return r, a.file.Errorf(item, "%s has neither token_sha256 nor oidc; `lockd token %[1]s` makes a token",
			r.Name)
	case r.OIDC != nil && r.Tokens != nil:
		return r, a.file.Errorf(item, "%s has both token_sha256 and oidc; give each an entry of its own", r.Name)
	}
	return r, nil
}

func (a accessReader) readName(field yamlfile.Node) (string, error) {
	name, err := scalar(field)
	if err != nil {
		return "", err
	}
	line, taken := a.names[name]
	if taken {
		return "", fmt.Errorf("%s is already the name of the entry on line %d; "+
			"to give it two tokens, make token_sha256 a list", name, line)
	}
	a.names[name] = field.Line()
	return name, CheckRuleName(name)
}

func (a accessReader) readTokens(field yamlfile.Node) (hashes [][sha256.Size]byte, err error) {
	err = eachValue(a.file, field, func(value yamlfile.Node) error {
		// No error quotes the value, since it may be the token itself.
		raw, err := hex.DecodeString(strings.TrimSpace(value.Text()))
		if err != nil || len(raw) != sha256.Size {
			return errors.New("this must be the token's SHA-256 in 64 hex digits, not the token; " +
				"`lockd token NAME` prints both")
		}
		hash := [sha256.Size]byte(raw)
		if hash == sha256.Sum256(nil) || hash == sha256.Sum256([]byte("\n")) {
			return errors.New("this is the SHA-256 of an empty token; was a variable unset when it was made?")
		}
		line, taken := a.tokens[hash]
		if taken {
			return fmt.Errorf("the same token is on line %d; give each entry its own", line)
		}
		a.tokens[hash] = value.Line()
		hashes = append(hashes, hash)
		return nil
	})
	return hashes, err
}

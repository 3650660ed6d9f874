package run

import (
	"cmp"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// secretsVariable holds the secret of every enclosing run's lease, by name, as a URL's query.
const secretsVariable = "LOCKD_LEASE_SECRETS"

var addressKeys = []string{tfconfig.Address, tfconfig.LockAddress, tfconfig.UnlockAddress}

// environment is the command's variables.
type environment map[string]string

func ownEnvironment() environment {
	env := environment{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// dropEnclosingBackend removes what an enclosing run set for Terraform, so that only the user's own settings remain.
func (e environment) dropEnclosingBackend() {
	password := tfconfig.VariableOf(tfconfig.Password)
	for outer, secrets := range e.secrets() {
		if secrets[0] != e[password] {
			continue
		}
		delete(e, password)
		for _, key := range addressKeys {
			if _, name, ok := tfconfig.SplitAddress(e[tfconfig.VariableOf(key)]); ok && name == outer {
				delete(e, tfconfig.VariableOf(key))
			}
		}
	}
}

func (e environment) secrets() url.Values {
	secrets, _ := url.ParseQuery(e[secretsVariable]) // what does not parse names no lease
	return secrets
}

func (e environment) secretOf(name string) string { return e.secrets().Get(name) }

// EnclosingSecret returns the secret of the run that this process is part of, if any: that on name, or else the innermost.
func EnclosingSecret(name string) string {
	env := environment{secretsVariable: os.Getenv(secretsVariable)}
	return cmp.Or(env.secretOf(name), env.secretOf(os.Getenv("LOCKD_LEASE_NAME")))
}

func (e environment) addLease(g lease.Grant) {
	secrets := e.secrets()
	secrets.Set(g.Name, g.Secret)
	e[secretsVariable] = secrets.Encode()
	e["LOCKD_LEASE_NAME"], e["LOCKD_LEASE_ID"], e["LOCKD_FENCING_TOKEN"] = g.Name, g.ID, strconv.FormatUint(g.Token, 10)
}

func (e environment) list() (entries []string) {
	for name, value := range e {
		entries = append(entries, name+"="+value)
	}
	return entries
}

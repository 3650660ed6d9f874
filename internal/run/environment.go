package run

import (
	"cmp"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/lockd/lockd/internal/tfhttp"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// secretsVariable holds the secret of every enclosing run's lease, by name, as a URL's query.
	secretsVariable = "LOCKD_LEASE_SECRETS"
	// nameVariable is the name of the innermost one.
	nameVariable = "LOCKD_LEASE_NAME"
	// heldVariable is the name of the state whose lock an enclosing run holds for the tool that it has started.
	heldVariable = "LOCKD_HELD_STATE"
)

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

// dropInheritedBackend removes what an enclosing run set for Terraform's http backend, so that only the user's own
// settings remain. It removes that from this process too, where the drivers look.
func (e environment) dropInheritedBackend() {
	for _, variable := range tfhttp.Inherited(e, e.secrets()) {
		delete(e, variable)
		os.Unsetenv(variable)
	}
}

func (e environment) secrets() url.Values {
	secrets, _ := url.ParseQuery(e[secretsVariable]) // what does not parse names no lease
	return secrets
}

func (e environment) secretOf(name string) string { return e.secrets().Get(name) }

// EnclosingSecret returns the lease secret of a run that this process is nested in, if any: that of the run on name, or
// else that of the innermost.
func EnclosingSecret(name string) string {
	env := environment{secretsVariable: os.Getenv(secretsVariable)}
	return cmp.Or(env.secretOf(name), env.secretOf(os.Getenv(nameVariable)))
}

func (e environment) addSecret(g lease.Grant) {
	secrets := e.secrets()
	secrets.Set(g.Name, g.Secret)
	e[secretsVariable] = secrets.Encode()
}

func (e environment) describeLease(g lease.Grant) {
	e[nameVariable] = g.Name
	e["LOCKD_LEASE_ID"] = g.ID
	e["LOCKD_FENCING_TOKEN"] = strconv.FormatUint(g.Token, 10)
}

func (e environment) list() (entries []string) {
	for name, value := range e {
		entries = append(entries, name+"="+value)
	}
	return entries
}

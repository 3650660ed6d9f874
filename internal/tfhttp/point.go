package tfhttp

import (
	"cmp"
	"net/url"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

const userVariable = "TF_HTTP_USERNAME"

// Point sets the variables that send an empty http backend to a lease's name on a daemon, and returns that address.
// module and caCert may be empty.
func Point(env map[string]string, daemon string, grant lease.Grant, module, caCert string) (address string, err error) {
	for _, v := range tfconfig.Addresses(daemon, grant.Name) {
		env[v.Name] = v.Value
	}
	for _, v := range tfconfig.Retries(time.Duration(grant.TTL)) {
		env[v.Name] = cmp.Or(env[v.Name], v.Value)
	}
	if caCert != "" {
		trust, err := Trust(caCert)
		if err != nil {
			return "", err
		}
		// The user's own authorities may be for a terraform_remote_state elsewhere.
		if !strings.Contains(env[TrustVariable], trust) {
			env[TrustVariable] = trust + env[TrustVariable]
		}
	}
	env[userVariable] = tfconfig.UserOfModule(module)
	env[tfconfig.VariableOf(tfconfig.Password)] = grant.Secret
	for _, method := range []string{"TF_HTTP_UPDATE_METHOD", "TF_HTTP_LOCK_METHOD", "TF_HTTP_UNLOCK_METHOD"} {
		delete(env, method) // left over from another server
	}
	return env[tfconfig.VariableOf(tfconfig.Address)], nil
}

// Inherited returns the variables that [Point] has set for an enclosing run, whose secrets are given by name.
// The rest are the user's own.
func Inherited(env map[string]string, secrets url.Values) (variables []string) {
	password := tfconfig.VariableOf(tfconfig.Password)
	for outer := range secrets {
		if secrets.Get(outer) != env[password] {
			continue
		}
		variables = append(variables, password)
		if env[userVariable] == tfconfig.UserOfModule(tfconfig.ModuleOfUser(env[userVariable])) {
			variables = append(variables, userVariable)
		}
		for _, key := range addressKeys {
			_, name, isLockd := tfconfig.SplitAddress(env[tfconfig.VariableOf(key)])
			if isLockd && name == outer {
				variables = append(variables, tfconfig.VariableOf(key))
			}
		}
	}
	return variables
}

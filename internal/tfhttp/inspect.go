// Package tfhttp points Terraform's http backend at a state that lockd stores, and only at the right one.
package tfhttp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/client"
)

var addressKeys = []string{tfconfig.Address, tfconfig.LockAddress, tfconfig.UnlockAddress}

// Use is what a run does about Terraform's http backend.
type Use struct {
	// Foreign is set if the state may be elsewhere, so that no TF_HTTP_* may be set. Why is a message for the user, or
	// empty.
	Foreign bool
	Why     string
	// Declared is set if the folder is known to use the http backend.
	Declared bool
}

// Conflict is a setting that contradicts the run.
type Conflict struct{ error }

// Inspect checks whether lockd may point Terraform at name: at a wrong address, Terraform would plan to create
// everything again. env holds the user's own variables.
func Inspect(
	ctx context.Context, c *client.Client, name string, terraform tfconfig.Command, env map[string]string,
) (Use, error) {
	backend, err := terraform.Backend()
	if err != nil {
		return Use{Foreign: true, Why: fmt.Sprintf("the backend cannot be read (%v)", err)}, nil
	}
	use := Use{Declared: slices.Contains(backend.Types, "http")}
	settings := withVariables(backend.Settings, env)
	if !use.Declared && len(backend.Types) > 0 && len(settings) > 0 {
		return Use{Foreign: true}, nil // the variables are for something else, such as terraform_remote_state
	}
	var elsewhere, password string
	ours := map[string]bool{}
	for _, setting := range settings {
		if setting.Key == tfconfig.Password {
			password = setting.Source
			continue
		}
		daemon, named, couldBe := tfconfig.SplitAddress(setting.Value)
		_, asked := ours[daemon]
		if couldBe && !asked {
			ours[daemon], err = SharesStore(ctx, c, daemon)
		}
		switch {
		case err != nil:
			return use, err
		case setting.Computed:
			elsewhere = cmp.Or(elsewhere, setting.Source+" is an expression")
		case !couldBe || !ours[daemon]:
			elsewhere = cmp.Or(elsewhere, setting.Source+" points at another server")
		case named != name:
			return use, Conflict{fmt.Errorf("%s names the lock %s on this lockd, but this run is for %s; "+
				"use `lockd run %s`, or change that setting", setting.Source, named, name, text.ShellWord(named))}
		}
	}
	if elsewhere != "" {
		return Use{Foreign: true, Why: elsewhere}, nil
	}
	if password != "" {
		return use, Conflict{fmt.Errorf("%s is set, but lockd run must send its lease as the password; "+
			"remove that setting", password)}
	}
	return use, nil
}

// withVariables adds the user's variables for the keys that the configuration leaves to them.
func withVariables(settings []tfconfig.Setting, env map[string]string) []tfconfig.Setting {
	for _, key := range append(slices.Clone(addressKeys), tfconfig.Password) {
		variable := tfconfig.VariableOf(key)
		configured := slices.ContainsFunc(settings, func(s tfconfig.Setting) bool { return s.Key == key })
		if env[variable] != "" && !configured {
			settings = append(settings, tfconfig.Setting{Key: key, Value: env[variable], Source: variable})
		}
	}
	return settings
}

// SharesStore reports whether the server at addr is a daemon with the same store as own. It compares store IDs, since
// one address has many spellings and several daemons can share a store. The server may be anyone's, so it is sent no
// credential.
func SharesStore(ctx context.Context, own *client.Client, addr string) (bool, error) {
	if addr == own.Addr() {
		return true, nil
	}
	mine, err := own.StoreID(ctx)
	other, addrErr := client.New(client.Options{Addr: addr, Transport: own.Transport()})
	if err != nil || addrErr != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	theirs, err := other.StoreID(ctx)
	return err == nil && theirs == mine, nil
}

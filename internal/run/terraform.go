package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/client"
)

// backendUse is what a run does about Terraform's http backend.
type backendUse struct {
	// foreign is set if the state may be elsewhere, so that no TF_HTTP_* may be set.
	foreign bool
	// declared is set if the folder is known to use the http backend.
	declared bool
}

// inspectBackend looks before lockd points Terraform anywhere: at a wrong address, it would plan to create
// everything again.
func (s *supervisor) inspectBackend(ctx context.Context, c *client.Client, terraform tfconfig.Command, env environment) (backendUse, error) {
	leave := func(why string) (backendUse, error) {
		s.out.say("%s, so lockd sets no TF_HTTP_* variable; the run has its lease, but lockd does not store or fence its state", why)
		return backendUse{foreign: true}, nil
	}
	backend, err := terraform.Backend()
	if err != nil {
		return leave("the backend cannot be read (" + err.Error() + ")")
	}
	use, settings := backendUse{declared: slices.Contains(backend.Types, "http")}, withVariables(backend.Settings, env)
	if !use.declared && len(backend.Types) > 0 && len(settings) > 0 {
		return backendUse{foreign: true}, nil // the variables are for something else, such as terraform_remote_state
	}
	var elsewhere, password string
	ours := map[string]bool{}
	for _, setting := range settings {
		daemon, name, couldBe := tfconfig.SplitAddress(setting.Value)
		if setting.Key == tfconfig.Password {
			password = setting.Source
			continue
		}
		if _, asked := ours[daemon]; couldBe && !asked {
			if ours[daemon], err = sharesStore(ctx, c, daemon); err != nil {
				return use, err
			}
		}
		switch {
		case setting.Computed:
			elsewhere = cmp.Or(elsewhere, setting.Source+" is an expression")
		case !couldBe || !ours[daemon]:
			elsewhere = cmp.Or(elsewhere, setting.Source+" points at another server")
		case name != s.spec.Name:
			return use, fmt.Errorf("%s names the lock %s on this lockd, but this run is for %s; use `lockd run %s`, or change that setting",
				setting.Source, name, s.spec.Name, text.ShellWord(name))
		}
	}
	if elsewhere != "" {
		return leave(elsewhere)
	}
	if password != "" {
		return use, fmt.Errorf("%s is set, but lockd run must send its lease as the password; remove that setting", password)
	}
	return use, nil
}

// withVariables adds the user's variables for the keys that the configuration leaves to them.
func withVariables(settings []tfconfig.Setting, env environment) []tfconfig.Setting {
	for _, key := range append(slices.Clone(addressKeys), tfconfig.Password) {
		variable := tfconfig.VariableOf(key)
		if env[variable] != "" && !slices.ContainsFunc(settings, func(s tfconfig.Setting) bool { return s.Key == key }) {
			settings = append(settings, tfconfig.Setting{Key: key, Value: env[variable], Source: variable})
		}
	}
	return settings
}

// sharesStore knows a daemon by identity, since one has many spellings and several can share a store.
// The server at addr may be anyone's, so it is shown no credential.
func sharesStore(ctx context.Context, own *client.Client, addr string) (bool, error) {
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

// pointTerraform sets the variables that send an empty http backend to the lease's name.
func (s *supervisor) pointTerraform(ctx context.Context, c *client.Client, env environment, use backendUse) (err error) {
	daemon := c.Addr()
	if strings.Contains(s.spec.Addr, ",") {
		if s.Relay, err = startRelay("127.0.0.1:0", c); err != nil {
			return err
		}
		daemon = "http://" + s.Relay
	}
	for _, v := range tfconfig.Addresses(daemon, s.spec.Name) {
		env[v.Name] = v.Value
	}
	for _, v := range tfconfig.Retries(time.Duration(s.lease.TTL)) {
		env[v.Name] = cmp.Or(env[v.Name], v.Value)
	}
	if s.spec.CACert != "" {
		trust, err := Trust(s.spec.CACert)
		if err != nil {
			return err
		}
		// The user's own authorities may be for a terraform_remote_state elsewhere.
		if !strings.Contains(env[TrustVariable], trust) {
			env[TrustVariable] = trust + env[TrustVariable]
		}
	}
	env["TF_HTTP_USERNAME"], env[tfconfig.VariableOf(tfconfig.Password)] = "lockd", s.Secret
	for _, method := range []string{"TF_HTTP_UPDATE_METHOD", "TF_HTTP_LOCK_METHOD", "TF_HTTP_UNLOCK_METHOD"} {
		delete(env, method) // left over from another server
	}
	s.StateURL = env[tfconfig.VariableOf(tfconfig.Address)]
	if use.declared && !s.Joined {
		versions, err := c.Versions(ctx, s.spec.Name, 1)
		if err == nil && versions.Current == 0 {
			s.out.say("%s has no state yet, so Terraform starts from nothing; if that is a surprise, check the name", s.spec.Name)
		}
	}
	return nil
}

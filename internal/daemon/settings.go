package daemon

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

// settings is the configuration in force.
type settings struct {
	// path is empty if there is no file.
	path    string
	log     *slog.Logger
	current atomic.Pointer[config.Config]
	// access is nil while there is no access control.
	access *auth.Rules
}

func (s *settings) policy(name string) lease.Policy { return s.current.Load().Policy(name) }

func (s *settings) receivers() []config.Receiver { return s.current.Load().Receivers() }

// load reads the file. If that fails, the old configuration stays in force.
func (s *settings) load() error {
	if s.path == "" {
		return nil
	}
	loaded, err := config.Load(s.path)
	if err != nil {
		return err
	}
	rules, present := loaded.Access()
	// A reload never turns access control off: a file that is being written is empty for a moment, and even a
	// loopback address may be reachable through a proxy.
	if !present && s.access != nil {
		return errors.New("the access section is gone; only a restart turns access control off")
	}
	err = auth.CheckFiles(rules)
	if err != nil {
		return err
	}
	s.logWarnings(rules)
	if present {
		s.access = auth.New(rules, s.access)
	}
	if present && len(rules) == 0 {
		s.log.Warn("the access section is empty, so nobody is admitted; `lockd token NAME` prints an entry")
	}
	s.current.Store(loaded)
	return nil
}

func (s *settings) logWarnings(rules []config.Rule) {
	for _, rule := range rules {
		if rule.OIDC == nil {
			continue
		}
		for _, warning := range rule.OIDC.Warnings {
			s.log.Warn(warning, "entry", rule.Name)
		}
	}
}

func (d *daemon) reloadOnSignal(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.Reload:
		}
		d.reloadSettings()
		if d.StateKeyFile != "" {
			d.reloadKeys(ctx)
		}
	}
}

func (d *daemon) reloadSettings() {
	err := d.settings.load()
	if err != nil {
		d.Log.Error("the configuration was refused, and the old one stays in force", "error", err)
		return
	}
	if d.settings.access != nil {
		d.server.SetAccess(d.settings.access)
	}
	d.Log.Info("configuration reloaded", "file", d.settings.path)
}

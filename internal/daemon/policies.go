package daemon

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

// policies is the configuration in force.
type policies struct {
	// path is empty if there is no file.
	path    string
	current atomic.Pointer[config.Config]
}

func (p *policies) of(name string) lease.Policy { return p.current.Load().Policy(name) }

// load leaves the old configuration in force if it fails.
func (p *policies) load() error {
	if p.path == "" {
		return nil
	}
	loaded, err := config.Load(p.path)
	if err == nil {
		p.current.Store(loaded)
	}
	return err
}

func (p *policies) reloadOn(ctx context.Context, signals <-chan os.Signal, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		if err := p.load(); err != nil {
			log.Error("the configuration was refused, and the old one stays in force", "error", err)
		} else {
			log.Info("configuration reloaded", "file", p.path)
		}
	}
}

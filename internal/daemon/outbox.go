package daemon

import (
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/notify"
	"github.com/lockd/lockd/pkg/backend"
)

func (d *daemon) newOutbox(store backend.Store) *notify.Outbox {
	receivers := func() []config.Receiver { return d.settings.current.Load().Receivers() }
	return notify.New(notify.Options{Store: store, Receivers: receivers, Log: d.Log, Count: d.metrics.Notified})
}

package server

import (
	"errors"
	"time"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/pkg/lease"
)

func listEndings(c *call) error {
	page, pageErr := c.page()
	since, sinceErr := c.since()
	unclean, err := c.flag("unclean")
	err = errors.Join(pageErr, sinceErr, err)
	if err != nil {
		return err
	}
	filter := lease.Filter{Prefix: c.query.Get("prefix"), Since: since, Unclean: unclean, Allow: c.mayRead}
	history, err := c.leases.Endings(c.Context(), filter, page)
	return answer(c, history, err)
}

// since reads a time, or a duration before now.
func (c *call) since() (time.Time, error) {
	at, err := parse.Time(c.query.Get("since"))
	if err == nil || !c.query.Has("since") {
		return at, nil
	}
	ago, err := c.duration("since")
	return time.Now().Add(-time.Duration(ago)), err
}

func (c *call) flag(key string) (bool, error) {
	if c.query.Get(key) == "" {
		return c.query.Has(key), nil
	}
	on, err := parse.Switch(c.query.Get(key))
	if err != nil {
		return false, invalid("%s: %v", key, err)
	}
	return on, nil
}

func (s *Server) acknowledge(c *call) error {
	i, err := readJSON[lease.Intervention](c, true)
	if err != nil {
		return err
	}
	i.Identity = c.caller.Identity()
	acknowledged, err := c.leases.Acknowledge(c.Context(), c.name, i)
	s.options.Metrics.UncleanChanged()
	return answer(c, acknowledged, err)
}

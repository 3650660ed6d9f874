package server

import (
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/pkg/lease"
)

// Each of these methods reads a query parameter, and returns the zero value if it is absent.

func (c *call) queryDuration(key string) (lease.Duration, error) {
	if !c.query.Has(key) {
		return 0, nil
	}
	var d lease.Duration
	err := d.UnmarshalText([]byte(c.query.Get(key)))
	if err != nil {
		return 0, invalid("%s: %v", key, err)
	}
	return d, nil
}

func (c *call) queryNumber(key string) (uint64, error) {
	if !c.query.Has(key) {
		return 0, nil
	}
	n, err := strconv.ParseUint(c.query.Get(key), 10, 63)
	if err != nil {
		return 0, invalid("%s is %.40q; it must be a whole number", key, c.query.Get(key))
	}
	return n, nil
}

// queryFlag takes a parameter with no value as true.
func (c *call) queryFlag(key string) (bool, error) {
	if c.query.Get(key) == "" {
		return c.query.Has(key), nil
	}
	on, err := parse.Switch(c.query.Get(key))
	if err != nil {
		return false, invalid("%s: %v", key, err)
	}
	return on, nil
}

// querySince reads "since", which is a time, or a duration before now.
func (c *call) querySince() (time.Time, error) {
	if !c.query.Has("since") {
		return time.Time{}, nil
	}
	at, err := parse.Time(c.query.Get("since"))
	if err == nil {
		return at, nil
	}
	ago, err := c.queryDuration("since")
	return time.Now().Add(-time.Duration(ago)), err
}

// queryPage reads "after" and "limit", and fills in the default limit.
func (c *call) queryPage() (lease.Page, error) {
	limit, err := c.queryNumber("limit")
	if err != nil {
		return lease.Page{}, err
	}
	page := lease.Page{After: c.query.Get("after"), Limit: int(limit)}
	page.Limit, err = page.Size()
	return page, err
}

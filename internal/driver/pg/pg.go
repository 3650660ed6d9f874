// Package pg has Postgres notice a lost machine in about a TTL, where by default it takes two hours.
//
// The lock of the pg backend ends with its connection, so Terraform takes it as usual, and lockd only shortens the
// server's keep-alive. Postgres does not fence: a live run that is cut off for that long loses its lock and is not
// told.
package pg

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lib/pq"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/text"
)

const (
	// probes is how many probes in a row must go unanswered. With the wait before the first, they fill a TTL.
	probes = 3
	// maxInterval is the most that Linux takes for the time between probes.
	maxInterval    = 32767 * time.Second
	connectTimeout = 5 * time.Second
)

// Open is the [driver.Open] of the pg backend. Unlike the others it calls the server, once: a pooler may refuse a
// connection for the options, and the command must then run without them.
func Open(request driver.Request) (driver.Target, error) {
	var settings struct {
		ConnStr string `json:"conn_str"`
	}
	err := json.Unmarshal(request.Config, &settings)
	if err != nil {
		return driver.Target{}, fmt.Errorf("reading the settings of the pg backend: %w", err)
	}
	connStr := cmp.Or(settings.ConnStr, os.Getenv("PG_CONN_STR"))
	if cmp.Or(connStr, os.Getenv("PGHOST"), os.Getenv("PGHOSTADDR"), os.Getenv("PGSERVICE")) == "" {
		return driver.Target{}, nil // the server is on this machine, and would be lost with it
	}
	config, err := pq.NewConfig(connStr)
	if err != nil {
		// The library's error may quote the password.
		return driver.Target{}, errors.New("lockd cannot read conn_str, or a PG variable that goes with it")
	}
	inherited := os.Getenv("PGOPTIONS")
	switch {
	case setsKeepAlive(config.Options), slices.ContainsFunc(slices.Collect(maps.Keys(config.Runtime)), setsKeepAlive):
		return driver.Target{}, nil
	case config.Options != inherited:
		return driver.Target{}, fmt.Errorf("conn_str sets options, which beat those that lockd would give; "+
			"add %q to them", keepAlive(request.TTL))
	}
	config.Options = strings.TrimSpace(inherited + " " + keepAlive(request.TTL))

	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	userHasSetOne, err := try(ctx, config)
	switch {
	case userHasSetOne:
		return driver.Target{}, nil
	case refusesOptions(err):
		return driver.Target{}, fmt.Errorf("the server takes no keep-alive in PGOPTIONS (%s)",
			text.Printable(err.Error()))
	}
	check := func(ctx context.Context) (driver.Health, error) {
		_, err := try(ctx, config)
		return driver.Health{ConditionalWrites: "not checked: Postgres keeps the lock itself"}, err
	}
	return driver.Target{Env: map[string]string{"PGOPTIONS": config.Options}, Check: check}, nil
}

func keepAlive(ttl time.Duration) string {
	interval := min(max(ttl/(probes+1), time.Second), maxInterval).Round(time.Second)
	return fmt.Sprintf("-c tcp_keepalives_idle=%[1]d -c tcp_keepalives_interval=%[1]d -c tcp_keepalives_count=%d",
		int(interval.Seconds()), probes)
}

// setsKeepAlive allows for the ways in which Postgres lets a setting's name be written.
func setsKeepAlive(options string) bool {
	return strings.Contains(strings.ReplaceAll(strings.ToLower(options), "-", "_"), "tcp_keepalives_")
}

// try connects, and reports whether ALTER ROLE or ALTER DATABASE has set a keep-alive for this connection.
func try(ctx context.Context, config pq.Config) (hasKeepAlive bool, err error) {
	config.ConnectTimeout = connectTimeout
	connector, err := pq.NewConnectorConfig(config)
	if err != nil {
		return false, err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	err = db.QueryRowContext(ctx, `
		SELECT count(*) > 0 FROM pg_db_role_setting
		WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
		AND setconfig::text ILIKE '%tcp_keepalives_%'`).Scan(&hasKeepAlive)
	return hasKeepAlive, err
}

// refusesOptions tells such a refusal from the troubles that the tool will meet with or without the options.
func refusesOptions(err error) bool {
	refusal, answered := errors.AsType[*pq.Error](err)
	if !answered {
		return false
	}
	const badLogin, noDatabase, noRoom, notReady = "28", "3D", "53", "57"
	return !slices.Contains([]string{badLogin, noDatabase, noRoom, notReady}, string(refusal.Code.Class()))
}

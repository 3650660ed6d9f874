package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/pkg/client"
)

func serveCommand() *cobra.Command {
	options := daemon.Options{Version: version()}
	var logFormat, logLevel string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon",
		Long: "Run the daemon. SIGHUP makes it read its configuration and its key file again.\n" +
			"SIGINT and SIGTERM stop it, and release nothing: runs keep their leases through a restart.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			options.Log, err = newLog(logFormat, logLevel)
			if err != nil {
				return err
			}
			if options.Store == "" {
				options.Store, err = defaultStore()
				if err != nil {
					return err
				}
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			reload := make(chan os.Signal, 1)
			signal.Notify(reload, syscall.SIGHUP)
			signal.Ignore(syscall.SIGPIPE) // the daemon must outlive the reader of its log
			options.Reload = reload
			return daemon.Run(ctx, options)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Listen, "listen", strings.TrimPrefix(client.DefaultAddr, "http://"),
		"the `HOST:PORT` to serve on; any address but loopback needs an access section in --config")
	flags.StringVar(&options.TLSCert, "tls-cert", "",
		"serve HTTPS with the certificate chain in this PEM `FILE`, which is read again when it changes")
	flags.StringVar(&options.TLSKey, "tls-key", "", "the PEM `FILE` with the private key for --tls-cert")
	flags.IntVar(&options.MaxConnections, "max-connections", 0,
		"how many connections may be open, of which a quarter may wait for locks "+
			"(default 16384, or half the limit on open files)")
	storageFlags(cmd, &options.Storage,
		"where to keep leases and state: a folder, etcd://HOST:PORT,HOST:PORT/PREFIX or consul://HOST:PORT/PREFIX "+
			"(default $XDG_STATE_HOME/lockd, or ~/.local/state/lockd)")
	flags.StringVar(&options.Config, "config", "", "a YAML `FILE` of policies, access rules and notifications")
	flags.StringVar(&options.StateKeyFile, "state-key-file", "",
		"encrypt state with the first key in this `FILE`, and decrypt it with any of its keys; "+
			"make a key with: openssl rand -base64 32")
	flags.StringVar(&logFormat, "log-format", "text", "the format of the log: text or json")
	flags.StringVar(&logLevel, "log-level", "info", "the lowest level to log: debug, info, warn or error")
	return cmd
}

func storageFlags(cmd *cobra.Command, storage *daemon.Storage, storeUsage string) {
	flags := cmd.Flags()
	flags.StringVar(&storage.Store, "store", "", storeUsage)
	flags.StringVar(&storage.StateS3, "state-s3", "",
		"keep the content of state in `s3://BUCKET/PREFIX`, and only a pointer in the store; "+
			"the AWS_… variables give the endpoint and credentials")
	flags.Uint32Var(&storage.StateQuotaMiB, "state-quota", 0,
		"the `MiB` that all state may take after compression (default 512 in etcd and Consul, else no limit)")
}

func newLog(format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	err := level.UnmarshalText([]byte(levelName))
	if err != nil {
		return nil, fmt.Errorf("--log-level is %q; it must be debug, info, warn or error", levelName)
	}
	options := &slog.HandlerOptions{Level: level}
	switch strings.ToLower(format) {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format is %q; it must be text or json", format)
}

func defaultStore() (string, error) {
	dir := os.Getenv("XDG_STATE_HOME")
	if filepath.IsAbs(dir) {
		return filepath.Join(dir, "lockd"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a folder for the store with --store", err)
	}
	return filepath.Join(home, ".local", "state", "lockd"), nil
}

package stores

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"google.golang.org/grpc/grpclog"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/pkg/backend/etcd"
)

const etcdPort = "2379"

// gRPC has one logger for the whole process, which writes to stderr and may be replaced only before its first use.
func init() { grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)) }

func etcdOptions(at location) (etcd.Options, error) {
	options := etcd.Options{
		Prefix:   at.prefix,
		User:     os.Getenv("ETCDCTL_USER"),
		Password: os.Getenv("ETCDCTL_PASSWORD"),
	}
	user, password, both := strings.Cut(options.User, ":")
	if both {
		options.User, options.Password = user, cmp.Or(options.Password, password)
	}
	if (options.User == "") != (options.Password == "") {
		return etcd.Options{}, errors.New("set both ETCDCTL_USER and ETCDCTL_PASSWORD, " +
			"or ETCDCTL_USER to NAME:PASSWORD")
	}

	skipVerify, skipErr := boolVariable("ETCDCTL_INSECURE_SKIP_TLS_VERIFY", false)
	plaintext, plainErr := boolVariable("ETCDCTL_INSECURE_TRANSPORT", true)
	err := errors.Join(skipErr, plainErr)
	if err != nil {
		return etcd.Options{}, err
	}
	files := transport.TLSInfo{
		TrustedCAFile:      os.Getenv("ETCDCTL_CACERT"),
		CertFile:           os.Getenv("ETCDCTL_CERT"),
		KeyFile:            os.Getenv("ETCDCTL_KEY"),
		InsecureSkipVerify: skipVerify,
	}
	fromEnv, scheme := os.Getenv("ETCDCTL_ENDPOINTS"), "http"
	hasFiles := files.TrustedCAFile != "" || !files.Empty()
	if !plaintext || skipVerify || hasFiles || strings.Contains(fromEnv, "https://") {
		options.TLS, err = files.ClientConfig()
		if err != nil {
			return etcd.Options{}, fmt.Errorf("loading ETCDCTL_CACERT, ETCDCTL_CERT and ETCDCTL_KEY: %w", err)
		}
		scheme = "https"
	}

	if at.hosts == nil {
		at.hosts = parse.List(fromEnv)
	}
	if at.hosts == nil {
		at.hosts = []string{"127.0.0.1"}
	}
	options.MetricsURLs = parse.List(os.Getenv("LOCKD_ETCD_METRICS_URL"))
	options.Endpoints, err = endpointURLs(at.hosts, scheme, etcdPort)
	return options, err
}

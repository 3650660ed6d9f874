package stores

import (
	"os"
	"strings"
	"testing"
)

// setEnv leaves only the given NAME=VALUE pairs of the variables that a store reads.
func setEnv(t *testing.T, pairs string) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "ETCDCTL_") || strings.HasPrefix(name, "CONSUL_") {
			t.Setenv(name, "")
		}
	}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func TestSpecAndEnvironmentGiveEndpoints(t *testing.T) {
	for _, c := range []struct{ spec, env, endpoints, prefix string }{
		{"etcd://", "", "http://127.0.0.1:2379", ""},
		{"ETCD://a,b:1,[::1]/team/lockd/", "", "http://a:2379 http://b:1 http://[::1]:2379", "team/lockd"},
		{"etcd:///p", "ETCDCTL_ENDPOINTS=https://a,b:1", "https://a:2379 https://b:1", "p"},
		{"etcd://mine", "ETCDCTL_ENDPOINTS=https://other", "https://mine:2379", ""},
		{"etcd://a", "ETCDCTL_INSECURE_TRANSPORT=false", "https://a:2379", ""},
		{"consul://", "", "http://127.0.0.1:8500", ""},
		{"consul://a,b:1/p", "CONSUL_HTTP_SSL=true", "https://a:8501 https://b:1", "p"},
		{"consul://", "CONSUL_HTTP_ADDR=https://a/consul", "https://a/consul", ""},
		{"consul://", "CONSUL_HTTP_ADDR=http://a:1 CONSUL_HTTP_SSL=1", "https://a:1", ""},
		{"consul://", "CONSUL_HTTP_ADDR=unix:///run/consul.sock", "unix:///run/consul.sock", ""},
		{"consul://mine", "CONSUL_HTTP_ADDR=https://other", "https://mine:8501", ""},
	} {
		setEnv(t, c.env)
		at, err := parseSpec(c.spec)
		if err != nil || !Shared(c.spec) {
			t.Fatalf("%s is not taken for a shared store: %v", c.spec, err)
		}
		forEtcd, err := etcdOptions(at)
		endpoints := forEtcd.Endpoints
		if at.scheme == consulScheme {
			forConsul, consulErr := consulOptions(at)
			endpoints, err = forConsul.Endpoints, consulErr
		}
		got := strings.Join(endpoints, " ")
		if err != nil || got != c.endpoints || at.prefix != c.prefix {
			t.Errorf("%s with %q: got %q under %q, and %v", c.spec, c.env, got, at.prefix, err)
		}
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	t.Chdir(t.TempDir())
	const notAStore = "must be etcd://"
	for _, c := range []struct{ spec, env, want string }{
		{"", "", notAStore},
		{"ectd://a/p", "", notAStore},
		{"etcd:/x", "", notAStore},
		{"etcd//a:1/p", "", notAStore},
		{" consul://a", "", notAStore},
		{"consul", "", notAStore},
		{"10.0.0.1:2379", "", notAStore},
		{"https://me:hunter2@a", "", notAStore},
		{"etcd://me:hunter2@a", "", "ETCDCTL_USER"},
		{"consul://a?token=hunter2", "", "CONSUL_HTTP_TOKEN"},
		{"consul://", "CONSUL_HTTP_ADDR=me:hunter2@a", "takes no user"},
		{"etcd://,", "", `endpoint ","`},
		{"etcd://a:70000", "", `"a:70000"`},
		{"etcd://a:", "", `"a:"`},
		{"etcd://::1", "", `"::1"`},
		{"etcd://a//p", "", `prefix "/p"`},
		{"etcd://https://a", "", `"https:"`},
		{"consul://a/p/../q", "", `prefix "p/../q"`},
		{"consul://a/" + strings.Repeat("p", 129), "", "up to 128"},
		{"etcd://a", "ETCDCTL_USER=me", "ETCDCTL_PASSWORD"},
		{"etcd://a", "ETCDCTL_PASSWORD=hunter2", "ETCDCTL_USER"},
		{"etcd://a", "ETCDCTL_CACERT=missing.pem", "missing.pem"},
		{"etcd://a", "ETCDCTL_CERT=alone.pem", "ETCDCTL_KEY"},
		{"consul://a", "CONSUL_HTTP_SSL=yes", "true or false"},
		{"consul://a", "CONSUL_HTTP_SSL=true CONSUL_CACERT=missing.pem", "missing.pem"},
		{"consul://a", "CONSUL_HTTP_TOKEN_FILE=missing.token", "missing.token"},
	} {
		setEnv(t, c.env)
		_, err := Open(t.Context(), c.spec)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q with %q: got %v, want %q and no password", c.spec, c.env, err, c.want)
		}
	}
	made, err := os.ReadDir(".")
	if err != nil || len(made) > 0 {
		t.Errorf("a refused spec left %v behind (%v)", made, err)
	}
}

func TestAnythingElseIsAFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range []string{"data", "./etcd", "./a:b", "var/consul", t.TempDir()} {
		s, err := Open(t.Context(), dir)
		if err != nil {
			t.Fatal(err)
		}
		s.Close()
		files, err := os.ReadDir(dir)
		if err != nil || len(files) == 0 || Shared(dir) {
			t.Errorf("%s holds %v (%v); shared: %v", dir, files, err, Shared(dir))
		}
	}
}

package access

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func TestDaemonRefusesToStartUnsafely(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	policies, text := rig.WriteFile(t, dir, "lockd.yaml", "policies: []"), rig.WriteFile(t, dir, "text", "hello")
	for want, args := range map[string][]string{
		"0.0.0.0:0 is not a loopback address": {"--listen", "0.0.0.0:0", "--config", policies},
		":0 is not a loopback address":        {"--listen", ":0"},
		"go together":                         {"--tls-cert", text},
		"are not a certificate":               {"--tls-cert", text, "--tls-key", text},
		"no such file":                        {"--tls-cert", text, "--tls-key", text + "x"},
		"it must be from 16":                  {"--max-connections", "3"},
	} {
		lockd(t, append([]string{"serve", "--listen", "127.0.0.1:0", "--store", dir}, args...)...).Expect(1, want)
	}
}

func TestPrintedEntryAdmitsPrintedToken(t *testing.T) {
	t.Parallel()
	s, printed := startSite(t), lockd(t, "token", "new").Expect(0)
	token := regexp.MustCompile(`lockd_\w+`).FindString(printed)
	section := printed[strings.Index(printed, "access:"):]
	s.reload(strings.Replace(section, "write: []", "write: [x]", 1), "configuration reloaded")
	s.shell(s.dir, "lockd run x -- true", "LOCKD_TOKEN="+token+"\r\n").Expect(0)
	s.shell(s.dir, "lockd run y -- true", "LOCKD_TOKEN="+token).Expect(125, "on y, where new has none")
	lockd(t, "token", "a b").Expect(1, "not a name for a caller")
}

func TestExampleInTheDocsPassesLint(t *testing.T) {
	t.Parallel()
	page := string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), "docs", "operate", "access.md")))(t))
	examples := regexp.MustCompile("(?s)```yaml\n(access:.*?)```").FindAllStringSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("the page has no example")
	}
	for _, example := range examples {
		lockd(t, "lint", rig.WriteFile(t, t.TempDir(), "lockd.yaml", example[1])).Expect(0)
	}
	unpinned := "access:\n- {name: a, oidc: {issuer: 'https://a.test', audience: a, claims: {ref: main}}}"
	p := lockd(t, "lint", rig.WriteFile(t, t.TempDir(), "lockd.yaml", unpinned))
	if p.ExitCode() == 0 || !strings.Contains(p.Output(), "pin no") {
		t.Errorf("a rule that pins nothing gave %s", p.Output())
	}
}

func TestReloadNeverOpensTheDaemon(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	for _, config := range []string{"", "policies: []", "access: [oops"} {
		s.reload(config, "the configuration was refused")
		s.shell(s.dir, "lockd status").Expect(1, "needs a token: set LOCKD_TOKEN")
		s.status("prod/a")
	}
	s.reload("access: []", "configuration reloaded")
	s.shell(s.dir, "lockd status", "LOCKD_TOKEN="+s.ops.Token).Expect(1, "not one that this daemon knows")
}

func TestCertificateIsReadAgain(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	status := func(ca string) *rig.Process {
		return s.shell(s.dir, "lockd status", "LOCKD_TOKEN="+s.ci.Token, "LOCKD_CA_CERT="+ca)
	}
	rig.WriteFile(t, s.dir, "cert.pem", "half a file")
	status(s.ca).Expect(0)
	s.AwaitOutput("the new certificate was refused")
	second := s.renewCertificate("second-ca.pem")
	status(second).Expect(0)
	status(s.ca).Expect(1, "is not trusted", "LOCKD_CA_CERT")

	read := func(name string) string { return string(rig.Must(os.ReadFile(filepath.Join(s.dir, name)))(t)) }
	crlf := strings.ReplaceAll(read("cert.pem")+read("key.pem"), "\n", "\r\n")
	fromWindows := rig.WriteFile(t, s.dir, "both.pem", "\ufeff"+crlf)
	status(fromWindows).Expect(0)
	printed := s.shell(s.dir, "lockd env a", "LOCKD_CA_CERT="+fromWindows).Expect(0, "BEGIN CERTIFICATE")
	if strings.Contains(printed, "PRIVATE") {
		t.Error("lockd env printed a key")
	}
	status(filepath.Join(s.dir, "key.pem")).Expect(1, "holds no CA certificate")
	plainAddr := strings.Replace(s.addr, "https", "http", 1)
	s.shell(s.dir, "lockd status --addr "+plainAddr).Expect(1, "start its address with https://")
}

func TestClientKeepsALeaseWithAnExpiredToken(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	expired := s.client(s.issuer.Token(issuertest.Claims{"exp": 1}))
	_, err := expired.Acquire(t.Context(), "prod/a", client.Request{})
	refusal, ok := errors.AsType[*client.AccessError](err)
	if !ok || !refusal.Unauthenticated {
		t.Errorf("acquiring with an expired token: got %v", err)
	}
	first := rig.Must(s.client(s.issuer.Token(nil)).Acquire(t.Context(), "prod/a", client.Request{TTL: time.Hour}))(t)
	first.Detach()
	l := rig.Must(expired.Resume(t.Context(), "prod/a", first.Secret))(t)

	// No renewal is due, so only the listening call can hear this.
	rig.Must(s.operatorClient.Cancel(t.Context(), "prod/a", lease.Intervention{}))(t)
	rig.Eventually(t, "the request to stop", func() bool {
		return errors.Is(context.Cause(l.Context()), client.ErrStop)
	})
	err = l.Release(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	s.wantReleased("prod/a", "github")

	_, err = expired.Resume(t.Context(), "prod/a", lease.NewSecret())
	_, gone := errors.AsType[*lease.GoneError](err)
	if !gone {
		t.Errorf("renewing an unknown secret: got %v, want it gone", err)
	}
}

package page_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/pkg/client"
)

// testKey is the one key whose self-signed certificates the browser trusts.
var testKey = sync.OnceValue(func() *ecdsa.PrivateKey {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // the system's source does not fail
	return key
})

func testCertificatePin() string {
	public, _ := x509.MarshalPKIXPublicKey(testKey().Public()) // a P-256 key always encodes
	sum := sha256.Sum256(public)
	return base64.StdEncoding.EncodeToString(sum[:])
}

func tlsArgs(t *testing.T) []string {
	write := func(kind string, der []byte) string {
		return rig.WriteFile(t, t.TempDir(), "file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := rig.Must(x509.CreateCertificate(rand.Reader, template, template, testKey().Public(), testKey()))(t)
	key := rig.Must(x509.MarshalPKCS8PrivateKey(testKey()))(t)
	return []string{"--tls-cert", write("CERTIFICATE", certificate), "--tls-key", write("PRIVATE KEY", key)}
}

// pasteToken is for a token that is too long to type.
func (b *tab) pasteToken(token string) {
	b.t.Helper()
	b.awaitFocus("[name=token]")
	evaluate[string](b, `document.activeElement.value = %q`, token)
	b.press(kb.Enter)
}

func TestBehindTLSSignedInByOIDC(t *testing.T) {
	t.Parallel()
	issuer := issuertest.Start(t)
	d := rig.LaunchDaemon(t, rig.DaemonOptions{Args: tlsArgs(t), Config: fmt.Sprintf(
		"access: [{name: sso, write: ['prod/**'], "+
			"oidc: {issuer: %q, audience: lockd, claims: {repository: acme/infra}}}]",
		issuer.URL)})
	d.AwaitOutput("msg=serving")
	d.Addr = strings.Replace(d.Addr, "http:", "https:", 1)
	b := open(t, d, "prod/vpc")
	b.pasteToken(issuer.Token(issuertest.Claims{"exp": 1}))
	b.sees("#sign-in", "Refused")
	b.pasteToken(issuer.Token(nil))
	b.sees("#holders", "Nobody has ever held")
	b.click("[name=hold]")
	b.fill("[name=reason]", "a drill"+kb.Enter)
	b.sees("#holders", "the page as sso", "On hold")

	b.click("#to-freezes")
	b.sees("#view", "Nothing is frozen")
	b.click("[name=freeze]")
	b.fill("[name=pattern]", "prod/**")
	b.fill("[name=reason]", "a drill"+kb.Enter)
	b.sees("dialog [role=alert]", "needs the role admin")
}

func TestWhileEtcdIsDown(t *testing.T) {
	t.Parallel()
	etcd := cluster.Start(t, cluster.Etcd, cluster.Options{})
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: etcd.Spec("lockd")})
	acquire(t, d.Client, "prod/vpc", client.Request{Who: "ci@runner-1", TTL: time.Hour})
	list, unclean := open(t, d, ""), open(t, d, "")
	unclean.click("#to-unclean")
	list.sees("tbody", "ci@runner-1")
	unclean.sees("#view", "Nothing is waiting")

	etcd.Nodes[0].Pause()
	list.sees("body", "Not live", "Locks may be held", "ci@runner-1")
	unclean.sees("#connection", "Not live")
	unclean.lacks("#view", "Nothing is waiting")
	etcd.Nodes[0].Resume()
	list.sees("#connection", "Live")
	unclean.sees("#view", "Nothing is waiting")
}

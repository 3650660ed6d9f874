package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// KeyPair is a certificate that is its own authority.
type KeyPair struct {
	tls.Certificate
	CertPEM, KeyPEM   string
	CertFile, KeyFile string
}

// ClientKeyPair returns a certificate that names a user.
func ClientKeyPair(t testing.TB, user string) KeyPair {
	t.Helper()
	return selfSigned(t, &x509.Certificate{Subject: pkix.Name{CommonName: user}})
}

func selfSigned(t testing.TB, template *x509.Certificate) KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	certificate, pairErr := tls.X509KeyPair(certPEM, keyPEM)
	dir := t.TempDir()
	pair := KeyPair{certificate, string(certPEM), string(keyPEM), filepath.Join(dir, "crt"), filepath.Join(dir, "key")}
	err = errors.Join(certErr, keyErr, pairErr,
		os.WriteFile(pair.CertFile, certPEM, 0o600), os.WriteFile(pair.KeyFile, keyPEM, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return pair
}

// loopbackKeyPair returns a certificate that serves as authority, as a server on 127.0.0.1 and as its client.
func loopbackKeyPair(t testing.TB) KeyPair {
	t.Helper()
	return selfSigned(t, &x509.Certificate{
		Subject:     pkix.Name{Organization: []string{"lockd tests"}}, // etcd would take a common name for a user
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// roots returns a pool that trusts only this certificate.
func (p KeyPair) roots() *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AddCert(p.Leaf)
	return roots
}

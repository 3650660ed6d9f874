package auth

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// ServerTLS returns a configuration that shows each new connection the certificate which the files hold then.
// While they hold no valid pair, as between the writes of a renewal, it shows the last that was.
func ServerTLS(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	if err := c.refresh(); err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12}, nil
}

type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu sync.Mutex
	// seen is the content last tried, so that each is parsed, and complained of, once.
	seen []byte
	pair *tls.Certificate
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.pair
	if err := c.refresh(); err != nil {
		c.log.Error("the new certificate was refused, and the old one stays in use", "error", err)
	} else if c.pair != before {
		c.log.Info("certificate reloaded", "file", c.certFile, "expires", c.pair.Leaf.NotAfter)
	}
	return c.pair, nil
}

func (c *certificate) refresh() error {
	cert, certErr := readPEM(c.certFile)
	key, keyErr := readPEM(c.keyFile)
	content := append(bytes.Clone(cert), key...)
	if c.pair != nil && bytes.Equal(content, c.seen) {
		return nil
	}
	c.seen = content
	if err := errors.Join(certErr, keyErr); err != nil {
		return fmt.Errorf("reading the TLS certificate and key: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM: %w", c.certFile, c.keyFile, err)
	}
	c.pair = &pair
	return nil
}

func readPEM(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

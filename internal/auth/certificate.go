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

// ServerTLS returns a configuration that reads the files for each new connection, so a renewed certificate needs no
// restart. While they hold no valid pair, as between the two writes of a renewal, the last valid one stays in use.
func ServerTLS(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile, log: log}
	err := c.refresh()
	if err != nil {
		return nil, err
	}
	return &tls.Config{GetCertificate: c.get, MinVersion: tls.VersionTLS12}, nil
}

type certificate struct {
	certFile, keyFile string
	log               *slog.Logger

	mu sync.Mutex
	// seen is the files' content when they were last read, so that it is parsed, and its error logged, only once.
	seen []byte
	pair *tls.Certificate
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.pair
	err := c.refresh()
	if err != nil {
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
	err := errors.Join(certErr, keyErr)
	if err != nil {
		return fmt.Errorf("reading the TLS certificate and key: %w", err)
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its unencrypted key, in PEM: %w",
			c.certFile, c.keyFile, err)
	}
	c.pair = &pair
	return nil
}

func readPEM(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

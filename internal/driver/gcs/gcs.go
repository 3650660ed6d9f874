// Package gcs keeps the marker in the lock file of the gcs backend. GCS does not fence the state's writes.
package gcs

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/firstuse"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

// What follows PREFIX/WORKSPACE in the names of a state's objects. Only the first shows as a workspace.
const stateSuffix, lockSuffix, noteSuffix = ".tfstate", ".tflock", ".tfstate.lockd-note"

// Open implements [driver.Open].
func Open(r driver.Request) (driver.Target, error) {
	block := settings.Read(r)
	access := readAccess(block, r)
	name := block.Required("bucket")
	prefix := strings.TrimLeft(block.String("prefix"), "/")
	s := &state{kmsKey: block.String("kms_encryption_key", "GOOGLE_KMS_ENCRYPTION_KEY")}
	key := block.String("encryption_key", "GOOGLE_ENCRYPTION_KEY")
	err := block.Err()
	if err != nil {
		return driver.Target{}, err
	}
	s.encryption, err = encryptionHeaders(r.Dir, key)
	if err != nil {
		return driver.Target{}, fmt.Errorf("encryption_key: %w", err)
	}
	s.bucket, err = access.Bucket(name)
	if err != nil {
		return driver.Target{}, err
	}
	s.object = path.Join(prefix, r.Workspace+stateSuffix)
	return firstuse.Target(r, s.bucket.cellOf(strings.TrimSuffix(s.object, stateSuffix)), s), nil
}

// cellOf returns the cell of the state at PREFIX/WORKSPACE.
func (b *Bucket) cellOf(stem string) cell.Cell {
	return b.Cell(driver.Name("gcs/"+b.name+"/"+stem+stateSuffix), stem+lockSuffix, stem+noteSuffix)
}

// state is a state's object. As with Terraform, the encryption keys apply to the state and not to its lock.
type state struct {
	bucket         *Bucket
	object, kmsKey string
	encryption     http.Header
}

func encryptionHeaders(dir, setting string) (http.Header, error) {
	if setting == "" {
		return nil, nil
	}
	encoded, err := fileOrContent(dir, setting)
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(string(encoded))
	if err != nil || len(key) != 32 {
		return nil, errors.New("it is not 32 bytes in base64, nor a file that holds them")
	}
	digest := sha256.Sum256(key)
	return http.Header{
		"X-Goog-Encryption-Algorithm":  {"AES256"},
		"X-Goog-Encryption-Key":        {base64.StdEncoding.EncodeToString(key)},
		"X-Goog-Encryption-Key-Sha256": {base64.StdEncoding.EncodeToString(digest[:])},
	}, nil
}

func (s *state) SignIn(ctx context.Context) error {
	_, err := s.bucket.credentials.Get(ctx)
	return err
}

func (s *state) Exists(ctx context.Context) (bool, error) {
	found, _, err := s.bucket.stat(ctx, s.object)
	if found.Size == "0" {
		return false, errors.New("its object is empty")
	}
	return found.Generation != "", err
}

func (s *state) Create(ctx context.Context, content []byte) error {
	query := url.Values{"ifGenerationMatch": {absent}}
	if s.kmsKey != "" {
		query.Set("kmsKeyName", s.kmsKey)
	}
	_, _, err := s.bucket.upload(ctx, s.object, query, s.encryption, content)
	if errors.Is(err, cell.ErrChanged) {
		return nil
	}
	return err
}

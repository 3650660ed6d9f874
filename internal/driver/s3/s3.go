// Package s3 is the driver of the s3 backend, which locks with a file beside the state, a DynamoDB item, or both.
package s3

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/marker"
)

// backend is the settings of an s3 backend, but for those of [awsclient.Settings].
type backend struct {
	Bucket          string  `json:"bucket"`
	Key             string  `json:"key"`
	WorkspacePrefix *string `json:"workspace_key_prefix"`
	UseLockfile     bool    `json:"use_lockfile"`
	Table           string  `json:"dynamodb_table"`

	ACL          string            `json:"acl"`
	Encrypt      bool              `json:"encrypt"`
	KMSKey       string            `json:"kms_key_id"`
	CustomerKey  string            `json:"sse_customer_key"`
	SkipChecksum bool              `json:"skip_s3_checksum"`
	LockTags     map[string]string `json:"lock_tags"`
	StateTags    map[string]string `json:"state_tags"`
}

// state is one workspace's state.
type state struct {
	backend backend
	bucket  Bucket
	key     string
}

// Open implements [driver.Open].
func Open(request driver.Request) (driver.Target, error) {
	s, err := find(request)
	if err != nil {
		return driver.Target{}, err
	}
	cells := s.cells()
	held := &lock{state: s}
	if request.ToolLocks {
		held.Lock = marker.ForTool(cells...)
	} else {
		held.Lock = marker.New(cells...)
		held.needsState = request.CreatesState && s.key != s.backend.Key
	}
	return driver.Target{
		Name: leaseName(s.path()), Server: s.bucket.Clients.GivenS3Server(),
		Lock: held, ReplacesLock: !request.ToolLocks, Check: s.check,
	}, nil
}

// Cells returns the cells of a state in the order in which Terraform takes them.
func Cells(request driver.Request) ([]cell.Cell, error) {
	s, err := find(request)
	if err != nil {
		return nil, err
	}
	return s.cells(), nil
}

func find(request driver.Request) (state, error) {
	var b backend
	settings, err := awsclient.Parse(request.Config)
	err = cmp.Or(err, json.Unmarshal(request.Config, &b))
	switch {
	case err != nil:
		return state{}, fmt.Errorf("the s3 backend cannot be read: %w", err)
	case b.Bucket == "" || b.Key == "":
		return state{}, errors.New("the s3 backend has no bucket or no key; run init again")
	case !b.UseLockfile && b.Table == "":
		return state{}, errors.New("the s3 backend has no lock, so nothing keeps two runs apart; " +
			"set use_lockfile = true, and run init again")
	}
	settings.Dir, settings.OpenTofu = request.Dir, request.OpenTofu
	s := state{backend: b, key: b.Key}
	if request.Workspace != "default" {
		s.key = path.Join(b.workspacePrefix(), request.Workspace, b.Key)
	}
	s.bucket, err = b.open(awsclient.New(settings))
	return s, err
}

func (b backend) workspacePrefix() string { return *cmp.Or(b.WorkspacePrefix, new("env:")) }

func (b backend) open(clients *awsclient.Clients) (Bucket, error) {
	bucket := Bucket{Clients: clients, Name: b.Bucket, ACL: b.ACL, SkipChecksum: b.SkipChecksum, Tags: b.LockTags}
	customerKey := cmp.Or(b.CustomerKey, os.Getenv("AWS_SSE_CUSTOMER_KEY"))
	switch {
	case !b.Encrypt:
	case b.KMSKey != "":
		bucket.Encryption, bucket.KMSKey = "aws:kms", b.KMSKey
	case customerKey == "":
		bucket.Encryption = "AES256"
	default:
		key, err := base64.StdEncoding.DecodeString(customerKey)
		if err != nil {
			return Bucket{}, errors.New("sse_customer_key, or AWS_SSE_CUSTOMER_KEY, is not in base64")
		}
		bucket.CustomerKey = key
	}
	return bucket, nil
}

func (s state) path() string { return s.bucket.Name + "/" + s.key }

func (s state) item() item {
	return item{clients: s.bucket.Clients, table: s.backend.Table, id: s.path(), alone: !s.backend.UseLockfile}
}

func (s state) cells() (cells []cell.Cell) {
	if s.backend.UseLockfile {
		cells = append(cells, lockFile(s.bucket, s.key))
	}
	if s.backend.Table != "" {
		cells = append(cells, s.item())
	}
	return cells
}

func (s state) check(ctx context.Context) (driver.Health, error) {
	_, err := s.bucket.Clients.S3(ctx)
	if err != nil {
		return driver.Health{}, err
	}
	health, err := marker.Check(s.cells()...)(ctx)
	if err != nil || health.Lock != "" { // a live run writes the digest a moment after the state
		return health, err
	}
	health.Unclean = strings.Trim(health.Unclean+"; "+s.staleDigest(ctx), "; ")
	return health, nil
}

// Package kubernetes keeps the marker in the Lease of the kubernetes backend, which does not fence the state's writes.
package kubernetes

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/firstuse"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

// stateLabel marks Terraform's Secrets and Leases.
const stateLabel = "tfstate"

// Open implements [driver.Open].
func Open(r driver.Request) (driver.Target, error) {
	s, err := openState(r)
	if err != nil {
		return driver.Target{}, err
	}
	// Of the commands that lockd could lock for, only `workspace delete` creates no state. It deletes the Lease too,
	// and would take the marker with it.
	r.ToolLocks = r.ToolLocks || !r.CreatesState
	target := firstuse.Target(r, s.cell(), s)
	target.Server = s.api.server
	return target, nil
}

// Cell returns the Lease that [Open] keeps the marker in.
func Cell(r driver.Request) (cell.Cell, error) {
	s, err := openState(r)
	if err != nil {
		return nil, err
	}
	return s.cell(), nil
}

func openState(r driver.Request) (*state, error) {
	block := settings.Read(r)
	access := readAccess(block, r)
	namespace := block.String("namespace", "KUBE_NAMESPACE")
	suffix := block.Required("secret_suffix")
	labels := map[string]string{
		stateLabel: "true", "tfstateSecretSuffix": suffix, "tfstateWorkspace": r.Workspace,
		"app.kubernetes.io/managed-by": "terraform",
	}
	maps.Copy(labels, block.Map("labels"))
	err := block.Err()
	if err != nil {
		return nil, err
	}
	api, err := access.connect(namespace)
	if err != nil {
		return nil, err
	}
	secret := "tfstate-" + r.Workspace + "-" + suffix
	return &state{api: api, secret: secret, labels: labels, foundByLabels: !r.OpenTofu}, nil
}

// state is a state's Secret, or the first of them.
type state struct {
	api    *api
	secret string
	labels map[string]string
	// foundByLabels holds for Terraform. OpenTofu looks for the name.
	foundByLabels bool
}

type secret struct {
	Metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Data struct {
		State []byte `json:"tfstate"`
	} `json:"data"`
}

func (s *state) cell() cell.Cell {
	return &leaseCell{api: s.api, name: leasePrefix + s.secret, labels: s.labels}
}

func (s *state) SignIn(ctx context.Context) error {
	_, err := s.api.credentials.Get(ctx)
	return err
}

func (s *state) Exists(ctx context.Context) (bool, error) {
	found, reply, err := rest.JSON[secret](ctx, &s.api.client, get(s.api.secretURL(s.secret)))
	switch {
	case reply.Status == http.StatusNotFound:
		return false, nil
	case err != nil:
		return false, err
	case len(found.Data.State) == 0:
		return false, errors.New("its Secret is empty")
	}
	for key, value := range s.labels {
		if s.foundByLabels && found.Metadata.Labels[key] != value {
			return false, errors.New("its Secret lacks one of the backend's labels")
		}
	}
	return true, nil
}

func (s *state) Create(ctx context.Context, content []byte) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(content)
	err = errors.Join(err, packer.Close())
	if err != nil {
		return err
	}
	var created secret
	created.Metadata.Name, created.Metadata.Labels = s.secret, s.labels
	created.Metadata.Annotations = map[string]string{"encoding": "gzip"}
	created.Data.State = packed.Bytes()
	body, err := json.Marshal(created)
	if err != nil {
		return err
	}
	reply, err := s.api.client.Do(ctx, send(http.MethodPost, s.api.secretURL(""), body))
	if reply.Status == http.StatusConflict {
		return nil
	}
	return err
}

package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
	"github.com/lockd/lockd/internal/marker"
)

// Place is a namespace. Its cluster is the one that the backend's variables give, or else kubectl's.
var Place = marker.Place{Scheme: "kubernetes", Form: "kubernetes://NAMESPACE", List: list, Holding: holding}

func holding(name string) string {
	where, isOurs := strings.CutPrefix(name, "kubernetes/")
	if !isOurs {
		return ""
	}
	namespace, _, _ := strings.Cut(where, "/")
	return namespace
}

func connectFromEnvironment(namespace string) (*api, error) {
	if namespace == "" || strings.Contains(namespace, "/") {
		return nil, errors.New("kubernetes:// needs a namespace, and nothing after it")
	}
	block := settings.Read(driver.Request{})
	a := readAccess(block, driver.Request{})
	a.keepsInsecure = true
	kubectl := filepath.SplitList(cmp.Or(os.Getenv("KUBECONFIG"), settings.Expand("", "~/.kube/config")))
	if len(a.paths) == 0 && a.host == "" {
		// A second path lets a missing file fall back on the pod.
		a.paths = append(kubectl, "")
	}
	err := block.Err()
	if err != nil {
		return nil, err
	}
	return a.connect(namespace)
}

func list(ctx context.Context, where string, looked func(int)) iter.Seq2[marker.Entry, error] {
	type page struct {
		Metadata struct{ Continue string }
		Items    []leaseObject
	}
	return func(yield func(marker.Entry, error) bool) {
		api, err := connectFromEnvironment(strings.TrimSuffix(where, "/"))
		if err != nil {
			yield(nil, err)
			return
		}
		query := url.Values{"labelSelector": {stateLabel + "=true"}, "limit": {"500"}}
		for {
			listed, _, err := rest.JSON[page](ctx, &api.client, get(api.leaseURL("")+"?"+query.Encode()))
			if err != nil {
				yield(nil, err)
				return
			}
			looked(len(listed.Items))
			for _, l := range listed.Items {
				if l.Spec.Holder == nil && l.annotation(noteAnnotation) == nil {
					continue
				}
				found := &leaseCell{api: api, name: l.Metadata.Name, labels: l.Metadata.Labels}
				if !yield(&marker.Marker{Cell: found}, nil) {
					return
				}
			}
			if listed.Metadata.Continue == "" {
				return
			}
			query.Set("continue", listed.Metadata.Continue)
		}
	}
}

package azurerm

import (
	"context"
	"encoding/xml"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
	"github.com/lockd/lockd/internal/marker"
)

// Place is a container, reached by the backend's variables. With no key or SAS among them, it signs in to Entra ID.
var Place = marker.Place{
	Scheme: "azurerm", Form: "azurerm://ACCOUNT/CONTAINER[/PREFIX]", List: list, Holding: holding,
}

func holding(name string) string {
	where, isOurs := strings.CutPrefix(name, "azurerm/")
	if !isOurs {
		return ""
	}
	return where
}

func list(ctx context.Context, where string, looked func(int)) iter.Seq2[marker.Entry, error] {
	return func(yield func(marker.Entry, error) bool) {
		account, path, _ := strings.Cut(where, "/")
		name, prefix, _ := strings.Cut(path, "/")
		if account == "" || name == "" {
			yield(nil, errors.New("azurerm:// needs a storage account and a container"))
			return
		}
		r := driver.Request{Config: []byte(`{"use_azuread_auth": true}`)}
		container, err := openContainer(settings.Read(r), r, location{Account: account, Container: name})
		if err != nil {
			yield(nil, err)
			return
		}
		for page, err := range container.pages(ctx, prefix) {
			if err != nil {
				yield(nil, err)
				return
			}
			looked(len(page))
			for _, blob := range page {
				if !blob.hasLockOrNote() {
					continue
				}
				if !yield(newLock(container, blob.Name), nil) {
					return
				}
			}
		}
	}
}

func (b listedBlob) hasLockOrNote() bool {
	isOurs := func(entry struct{ XMLName xml.Name }) bool {
		key := strings.ToLower(entry.XMLName.Local)
		return key == claimKey || key == noteKey || (key == lockKey && b.LeaseState == expired)
	}
	return b.LeaseState == leased || b.LeaseState == breaking || slices.ContainsFunc(b.Metadata.Entries, isOurs)
}

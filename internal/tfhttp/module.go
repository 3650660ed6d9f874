package tfhttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/internal/tfstate"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// Mismatch says why a state seems to be another root module's. The zero value means that it does not.
type Mismatch struct {
	Message string
	// Sure is set if another module is known to have written it, and it lists nothing that this one declares.
	Sure bool
}

// CompareModule checks whether the state of name, whose versions are given, is that of the command's root module.
// A module that was moved or renamed still declares what its state lists, and so is no mismatch.
func CompareModule(
	ctx context.Context, c *client.Client, name string, versions lease.Versions, terraform tfconfig.Command,
) (Mismatch, error) {
	writer := lastModule(versions)
	if versions.Current == 0 || tfconfig.SameModule(writer, terraform.Module()) {
		return Mismatch{}, nil
	}
	listed, err := readResources(ctx, c, name, versions.Current)
	_, opaque := errors.AsType[*tfstate.FormatError](err)
	if opaque {
		return unsure(name, writer, terraform, err), nil
	}
	if err != nil || len(listed) == 0 {
		return Mismatch{}, err
	}
	declared, err := terraform.DeclaredAddresses()
	addresses := slices.Sorted(maps.Keys(listed))
	switch {
	case slices.ContainsFunc(addresses, declared.Contains):
		return Mismatch{}, nil
	case err != nil:
		return unsure(name, writer, terraform, err), nil
	case writer == "":
		return Mismatch{Message: fmt.Sprintf("the state of %s lists nothing that the root module %s declares, "+
			"so an apply would destroy all that it lists, such as %s", name, terraform.Module(), addresses[0])}, nil
	}
	return Mismatch{Sure: true, Message: fmt.Sprintf("the state of %s was written by the root module %s, and lists "+
		"nothing that %s declares, so an apply here would destroy all that it lists, such as %s",
		name, writer, terraform.Module(), addresses[0])}, nil
}

func unsure(name, writer string, terraform tfconfig.Command, why error) Mismatch {
	if writer == "" {
		return Mismatch{}
	}
	return Mismatch{Message: fmt.Sprintf("the state of %s was written by the root module %s, and this is %s; "+
		"lockd cannot compare the two (%v)", name, writer, terraform.Module(), why)}
}

// lastModule returns the root module that most lately wrote the state, of those that are known.
func lastModule(versions lease.Versions) string {
	for _, v := range versions.Versions {
		switch {
		case v.Refused != "":
		case v.Deleted:
			return ""
		case v.Module != "":
			return v.Module
		}
	}
	return ""
}

func readResources(ctx context.Context, c *client.Client, name string, version uint64) (tfstate.Resources, error) {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(c.ReadState(ctx, name, version, writer)) }()
	return tfstate.Read(reader)
}

package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/lockd/lockd/internal/docstest"
)

// documentedRoute is one operation of openapi.yaml.
type documentedRoute struct {
	*openapi3.Operation
	method, path string
}

func TestAPIPageIsCurrent(t *testing.T) {
	source, err := os.ReadFile("openapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	spec, err := openapi3.NewLoader().LoadFromData(source)
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]string{}
	for _, r := range routesInFileOrder(t, spec, string(source)) {
		if len(r.Tags) != 1 || spec.Tags.Get(r.Tags[0]) == nil {
			t.Fatalf("in openapi.yaml, %s %s needs one of the tags that are listed at the top", r.method, r.path)
		}
		call := r.method + " " + strings.NewReplacer("{name}", "NAME", "{file}", "FILE").Replace(r.path)
		does := r.Summary + ". " + r.Description
		rows[r.Tags[0]] += docstest.Row(docstest.Code(call), does, r.inputs(), r.statuses(), r.requiredRole())
	}
	var page strings.Builder
	header := docstest.Header("Call", "What it does", "Takes", "Answers", "Role")
	for _, tag := range spec.Tags {
		fmt.Fprintf(&page, "### %s\n\n%s\n\n%s%s\n", tag.Name, tag.Description, header, rows[tag.Name])
	}
	docstest.Check(t, "../../docs/reference/api.md", page.String())
}

// routesInFileOrder reads the order from source, because the parser keeps paths and methods in maps.
func routesInFileOrder(t *testing.T, spec *openapi3.T, source string) (routes []documentedRoute) {
	pathOrMethod := regexp.MustCompile(`(?m)^  (/\S*):|^    (get|put|post|delete|x-lock|x-unlock):`)
	var path string
	for _, match := range pathOrMethod.FindAllStringSubmatch(source, -1) {
		if match[1] != "" {
			path = match[1]
			continue
		}
		item := spec.Paths.Value(path)
		method, isExtension := strings.CutPrefix(strings.ToUpper(match[2]), "X-")
		r := documentedRoute{method: method, path: path}
		if isExtension {
			r.Operation = extensionOperation(t, item, match[2])
		} else {
			r.Operation = item.GetOperation(method)
		}
		routes = append(routes, r)
	}
	return routes
}

// extensionOperation decodes LOCK or UNLOCK, for which OpenAPI has no place of their own.
func extensionOperation(t *testing.T, item *openapi3.PathItem, key string) *openapi3.Operation {
	encoded, err := json.Marshal(item.Extensions[key])
	if err != nil {
		t.Fatal(err)
	}
	var operation openapi3.Operation
	err = json.Unmarshal(encoded, &operation)
	if err != nil {
		t.Fatal(err)
	}
	return &operation
}

// inputs lists the route's headers, its query parameters, and the fields of its JSON body.
func (r documentedRoute) inputs() string {
	names := map[string][]string{}
	for _, parameter := range r.Parameters {
		names[parameter.Value.In] = append(names[parameter.Value.In], parameter.Value.Name)
	}
	if r.RequestBody != nil {
		body := r.RequestBody.Value.Content["application/json"]
		if body != nil {
			names["body"] = slices.Sorted(maps.Keys(body.Schema.Value.Properties))
		}
	}
	var parts []string
	for _, place := range []string{"header", "query", "body"} {
		if len(names[place]) > 0 {
			parts = append(parts, place+" "+docstest.Code(names[place]...))
		}
	}
	return strings.Join(parts, "; ")
}

func (r documentedRoute) statuses() string {
	responses := r.Responses.Map()
	delete(responses, "default")
	return strings.Join(slices.Sorted(maps.Keys(responses)), ", ")
}

// requiredRole comes from the table that walk_test.go checks against a running server.
func (r documentedRoute) requiredRole() string {
	access := promises[r.method+" "+r.path]
	role := access.role.String()
	switch {
	case access.public:
		return "no credential"
	case access.everywhere:
		return docstest.Code(role) + " on `**`"
	case role == "none":
		return "any credential"
	}
	return docstest.Code(role)
}

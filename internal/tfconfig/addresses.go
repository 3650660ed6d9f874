package tfconfig

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
)

// Declared is a set of a root module's resources and module calls, such as aws_vpc.main and module.db.
type Declared map[string]bool

// DeclaredAddresses returns those that the root module declares, or says that it has moved or removed.
func (c Command) DeclaredAddresses() (Declared, error) {
	bodies, err := readFolder(c.Dir, "")
	declared := Declared{}
	for _, body := range bodies {
		for _, block := range blocksIn(body, "resource", "type", "name") {
			declared[block.Labels[0]+"."+block.Labels[1]] = true
		}
		for _, block := range blocksIn(body, "module", "name") {
			declared["module."+block.Labels[0]] = true
		}
		for _, kind := range []string{"moved", "removed"} {
			for _, block := range blocksIn(body, kind) {
				declared[formerAddress(block)] = true
			}
		}
	}
	return declared, err
}

// formerAddress returns "" for a block that Terraform will refuse.
func formerAddress(block *hcl.Block) string {
	content, _, _ := block.Body.PartialContent(&hcl.BodySchema{Attributes: []hcl.AttributeSchema{{Name: "from"}}})
	if content.Attributes["from"] == nil {
		return ""
	}
	steps, _ := hcl.AbsTraversalForExpr(content.Attributes["from"].Expr)
	if len(steps) < 2 {
		return ""
	}
	name, _ := steps[1].(hcl.TraverseAttr)
	return steps.RootName() + "." + name.Name
}

// Contains reports whether the address of a resource instance in a state is, or lies within, one of these.
func (a Declared) Contains(instance string) bool {
	instance, _, _ = strings.Cut(instance, "[")
	steps := strings.SplitN(instance, ".", 3)
	return len(steps) >= 2 && a[steps[0]+"."+steps[1]]
}

// Package codestyle_test checks the rules of style that golangci-lint has no linter for, in both modules.
package codestyle_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

const repositoryRoot = "../.."

// initStatements returns the position of each init statement of an if or a switch, such as `if x := f(); x > 0`.
func initStatements(t *testing.T, name string, source any) []token.Position {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	var found []token.Position
	for node := range ast.Preorder(file) {
		var init ast.Stmt
		switch statement := node.(type) {
		case *ast.IfStmt:
			init = statement.Init
		case *ast.SwitchStmt:
			init = statement.Init
		case *ast.TypeSwitchStmt:
			init = statement.Init
		}
		if init != nil {
			found = append(found, positions.Position(init.Pos()))
		}
	}
	return found
}

func TestNoIfOrSwitchHasAnInitStatement(t *testing.T) {
	checked := 0
	err := filepath.WalkDir(repositoryRoot, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != repositoryRoot && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir // such as .tools, which holds other people's code
		case entry.IsDir() || filepath.Ext(path) != ".go":
			return nil
		}
		checked++
		for _, position := range initStatements(t, path, nil) {
			t.Errorf("%s: move this statement to a line of its own, above the condition", position)
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func TestEveryKindOfInitStatementIsFound(t *testing.T) {
	for body, want := range map[string]int{
		"if x := f(); x {}":                1,
		"if f(); x {}":                     1,
		"if x {} else if y = f(); y {}":    1,
		"switch x := f(); {}":              1,
		"switch x := f(); x.(type) {}":     1,
		"go func() { if x++; x > 0 {} }()": 1,
		"if x {}":                          0,
		"switch x := f().(type) {}":        0,
		"for x := 0; x < 1; x++ {}":        0,
	} {
		got := initStatements(t, "example.go", "package p; func _() { "+body+" }")
		if len(got) != want {
			t.Errorf("%s: found %d init statements, want %d", body, len(got), want)
		}
	}
}

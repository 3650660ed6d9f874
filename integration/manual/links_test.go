package manual

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/lockd/lockd/integration/internal/rig"
)

func TestLinksResolve(t *testing.T) {
	repository := os.DirFS(rig.Root())
	for _, file := range markdownFiles(t, repository) {
		for _, link := range readPage(t, file).links {
			err := resolve(repository, file, link)
			if err != nil {
				t.Errorf("%s links to %s: %v", file, link, err)
			}
		}
	}
}

func TestLinksThatAreBrokenAreFound(t *testing.T) {
	files := fstest.MapFS{"docs/a.md": {Data: []byte("# What `--fix` does?\n## Twice\n## Twice\n```\n# Code\n```\n")}}
	for link, want := range map[string]bool{
		"a.md": true, "../docs": true, "#twice-1": true, "a.md#what---fix-does": true, "https://example.com/b.md": true,
		"b.md": false, "a.md#thrice": false, "#twice-2": false, "#code": false, "../../docs/a.md": false,
	} {
		err := resolve(files, "docs/a.md", link)
		if (err == nil) != want {
			t.Errorf("%s: got %v; want it to resolve: %v", link, err, want)
		}
	}
}

func TestIndexLinksToEveryPage(t *testing.T) {
	index := readPage(t, "docs/README.md")
	for _, file := range markdownFiles(t, os.DirFS(rig.Root())) {
		inDocs, found := strings.CutPrefix(file, "docs/")
		if found && inDocs != "README.md" && !slices.Contains(index.links, inDocs) {
			t.Errorf("docs/README.md does not link to %s", inDocs)
		}
	}
}

// markdownFiles leaves out hidden folders and those that make fills.
func markdownFiles(t *testing.T, repository fs.FS) (files []string) {
	t.Helper()
	err := fs.WalkDir(repository, ".", func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		hidden := file != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || file == "bin" || file == "dist") {
			return fs.SkipDir
		}
		if path.Ext(file) == ".md" {
			files = append(files, file)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// resolve checks a relative link and its anchor. It does not follow links to other sites.
func resolve(repository fs.FS, from, link string) error {
	address, err := url.Parse(link)
	if err != nil || address.IsAbs() {
		return err
	}
	target := from
	if address.Path != "" {
		target = path.Join(path.Dir(from), address.Path)
	}
	if address.Fragment == "" {
		_, err = fs.Stat(repository, target)
		return err
	}
	markdown, err := fs.ReadFile(repository, target)
	if err != nil {
		return err
	}
	if !slices.Contains(anchors(parsePage(string(markdown))), address.Fragment) {
		return fmt.Errorf("%s has no such heading", target)
	}
	return nil
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchors returns those that GitHub gives to a page's headings.
func anchors(p page) (all []string) {
	seen := map[string]int{}
	for _, heading := range p.headings {
		anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
		earlier := seen[anchor]
		seen[anchor]++
		if earlier > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, earlier)
		}
		all = append(all, anchor)
	}
	return all
}

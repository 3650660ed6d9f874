package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	hcljson "github.com/hashicorp/hcl/v2/json"
)

var terraformSuffixes = []string{".tf", ".tf.json", ".tofu", ".tofu.json"}

// maxBrackets bounds the depth of the HCL parser's recursion.
const maxBrackets = 20_000

// module is what a folder's own files say of its state.
type module struct {
	hasCode bool
	// backend comes from the folder's Terraform code. terragrunt comes from its .hcl files, which the folders below
	// may include.
	backend, terragrunt *backend
	// whyUnsure says why a backend block could be missing here and still be there at run time.
	whyUnsure string
}

// backend is a backend block, a cloud block or Terragrunt's remote_state.
type backend struct {
	kind string
	at   span
	// settings is the block's text without its comments.
	settings string
}

func (r *repository) module(dir string) module {
	return r.modules.get(dir, func() module {
		var m module
		for _, name := range r.list(dir, "") {
			base := path.Base(name)
			switch {
			case strings.HasPrefix(base, "."):
			case hasSuffix(base, terraformSuffixes...):
				m.hasCode = true
				m.readTerraform(r.open(name))
			case strings.HasSuffix(base, ".hcl") && !strings.HasSuffix(base, ".tm.hcl"):
				m.readTerragrunt(r.open(name))
			case strings.Contains(base, "backend") && path.Ext(base) != ".md":
				m.whyUnsure = "its backend block seems to be made at run time"
			}
		}
		return m
	})
}

var declaresBackend = lazyRegexp(`\b(backend\s*["\w]|cloud"?\s*[{:])`)

func (m *module) readTerraform(f *file) {
	if f == nil || !containsAny(f.src.Text, "backend", "cloud") || !declaresBackend().MatchString(f.src.Text) {
		return
	}
	body := m.parse(f.src)
	for _, terraform := range blocksIn(body, "terraform") {
		blocks := slices.Concat(blocksIn(terraform.Body, "backend", "type"), blocksIn(terraform.Body, "cloud"))
		for _, block := range blocks {
			if m.backend == nil || strings.Contains(path.Base(f.src.Name), "override.") {
				m.backend = newBackend(f.src, append(block.Labels, block.Type)[0], block)
			}
		}
	}
}

var (
	remoteStateKind = lazyRegexp(`\bbackend\s*=\s*"(\w+)"`)
	generatedKind   = lazyRegexp(`\bbackend\s+\\?"(\w+)\\?"|\b(cloud)\s*\{`)
)

func (m *module) readTerragrunt(f *file) {
	if f == nil || !containsAny(f.src.Text, "remote_state", "generate") {
		return
	}
	body := m.parse(f.src)
	for _, block := range blocksIn(body, "generate", "name") {
		found := newBackend(f.src, "", block)
		kind := generatedKind().FindStringSubmatch(found.settings)
		if kind != nil {
			found.kind, m.terragrunt = kind[1]+kind[2], found
		}
	}
	for _, block := range blocksIn(body, "remote_state") {
		m.terragrunt = newBackend(f.src, "", block)
		kind := remoteStateKind().FindStringSubmatch(m.terragrunt.settings)
		if kind != nil {
			m.terragrunt.kind = kind[1]
		}
	}
}

func (m *module) parse(src *source) hcl.Body {
	brackets := 0
	for _, opening := range []string{"{", "[", "(", "!", "?"} {
		brackets += strings.Count(src.Text, opening)
	}
	var parsed *hcl.File
	var faults hcl.Diagnostics
	switch {
	case brackets > maxBrackets:
	case strings.HasSuffix(src.Name, ".json"):
		parsed, faults = hcljson.Parse([]byte(src.Text), src.Name)
	default:
		parsed, faults = hclsyntax.ParseConfig([]byte(src.Text), src.Name, hcl.InitialPos)
	}
	if parsed == nil || faults.HasErrors() {
		m.whyUnsure = "some of its code cannot be parsed"
		return hcl.EmptyBody()
	}
	return parsed.Body
}

func blocksIn(body hcl.Body, kind string, labels ...string) hcl.Blocks {
	schema := hcl.BodySchema{Blocks: []hcl.BlockHeaderSchema{{Type: kind, LabelNames: labels}}}
	content, _, _ := body.PartialContent(&schema) // Terraform will refuse what is malformed
	return content.Blocks
}

var hclComment = lazyRegexp(`(?m)(^|\s)(#|//).*$|(?s:(^|\s)/\*.*?\*/)`)

func newBackend(src *source, kind string, block *hcl.Block) *backend {
	from, to := block.DefRange.Start.Byte, block.Body.MissingItemRange().End.Byte
	native, isNative := block.Body.(*hclsyntax.Body)
	if isNative {
		to = native.SrcRange.End.Byte
	}
	settings := hclComment().ReplaceAllString(src.Text[from:max(from, to)], " ")
	return &backend{kind, src.wordAt(from, block.DefRange.End.Byte).at, settings}
}

var settingLine = lazyRegexp(`([\w-]+)\\?"?\s*[=:]\s*("[^"\n]*"|[^\s,}]+)?`)

// setting returns the last value that text gives key, without quotes. text is lines of HCL or of KEY=VALUE.
func setting(text, key string) (value string, found bool) {
	for _, match := range settingLine().FindAllStringSubmatch(strings.ReplaceAll(text, "{", "{,"), -1) {
		if match[1] == key {
			value, found = strings.Trim(match[2], `"`), true
		}
	}
	return value, found
}

// turnsOn reports whether text gives one of the keys a value that is not empty, false or null.
func turnsOn(text string, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool {
		value, _ := setting(text, key)
		return !slices.Contains([]string{"", "false", "null"}, value)
	})
}

// Package manual tests the documentation. It types the commands of the README, of docs/start.md and of every guide into
// a shell, in order, with the real programs, and it checks the links of every Markdown file.
//
// In a block of the language sh, each line is a command that must succeed. In a console block, a command follows "$ ",
// and the lines after it are what it must print; see [matches]. A block of any other language needs a directive. That
// is a comment just above the block, which readers do not see:
//
//	<!-- test before: COMMAND -->        runs a command first, such as one that stands for something that went wrong
//	<!-- test background: COMMAND -->    leaves that command of the block running, as if in another terminal
//	<!-- test save: FILE -->             writes the block to a file, for later commands to use
//	<!-- test from: FILE -->             requires the block's lines to be in that file, which other tests run
//	<!-- test as: GitHub job -->         has actionlint and lockd lint check the block as part of a job
//	<!-- test skip: WHAT; REASON -->     leaves out one command, or "the block"
//
// What a page takes for granted, such as a root module or a dead apply, is set up in setup_test.go.
package manual

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/offline"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// maxSkips keeps the examples that this package does not check few.
const maxSkips = 4

func TestMain(m *testing.M) { os.Exit(offline.Main(m)) }

func testedPages(t *testing.T) []string {
	guides := rig.Must(fs.Glob(os.DirFS(rig.Root()), "docs/guides/*.md"))(t)
	return append([]string{"README.md", "docs/start.md"}, guides...)
}

func TestExamplesWork(t *testing.T) {
	needOwnNetwork(t)
	minio := cluster.StartMinIO(t)
	for _, path := range testedPages(t) {
		name := strings.TrimSuffix(filepath.Base(path), ".md")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			term := newTerminal(t, minio)
			setUp := setUps[name]
			if setUp != nil {
				setUp(term)
			}
			for _, b := range readPage(t, path).blocks {
				t.Logf("%s:%d", path, b.line)
				term.checkBlock(b)
			}
			term.run("true") // an exit on the page must have ended only a shell that the page started
		})
	}
}

// needOwnNetwork keeps the examples that name no daemon from finding a real one at the default address.
func needOwnNetwork(t *testing.T) {
	for _, found := range rig.Must(net.Interfaces())(t) {
		if found.Flags&net.FlagUp != 0 && found.Flags&net.FlagLoopback == 0 {
			programs.Lacks(t, "a network namespace of its own")
		}
	}
}

func TestSkipsAreFewAndHaveReasons(t *testing.T) {
	skips := 0
	for _, path := range testedPages(t) {
		for _, b := range readPage(t, path).blocks {
			skip, found := b.directives["skip"]
			if !found {
				continue
			}
			skips++
			_, reason, _ := strings.Cut(skip, "; ")
			if reason == "" {
				t.Errorf("%s:%d: the skip gives no reason", path, b.line)
			}
		}
	}
	if skips > maxSkips {
		t.Errorf("%d examples are skipped, want at most %d", skips, maxSkips)
	}
}

func (term *terminal) checkBlock(b block) {
	for verb := range b.directives {
		if !slices.Contains([]string{"before", "background", "save", "from", "as", "skip"}, verb) {
			term.t.Fatalf("there is no directive %q", verb)
		}
	}
	if b.directives["before"] != "" {
		term.run(b.directives["before"])
	}
	skipped, _, _ := strings.Cut(b.directives["skip"], "; ")
	switch {
	case skipped == "the block":
	case b.language == "sh" || b.language == "console":
		for _, c := range commands(b) {
			if c.line != skipped {
				term.checkCommand(c, c.line == b.directives["background"])
			}
		}
	case b.directives["save"] != "":
		term.write(filepath.Join("work", b.directives["save"]), term.localise(b.text))
	case b.directives["from"] != "":
		expectExcerpt(term.t, b.text, b.directives["from"])
	case b.directives["as"] == "GitHub job":
		term.checkGitHubJob(b.text)
	default:
		term.t.Errorf("nothing checks this %s block; give it a directive", b.language)
	}
}

func (term *terminal) checkCommand(c command, background bool) {
	switch {
	case background && c.output == "":
		term.startDaemon(c.line)
	case background:
		printed := term.start(c.line)
		rig.Eventually(term.t, c.line+" to print what the page shows", func() bool {
			return term.shows(c.output, printed())
		})
	case strings.HasSuffix(c.line, " $SHELL") || c.line == "exit":
		term.send(c.line) // the next command is read by another shell
	default:
		printed := term.run(c.line)
		if c.showsOutput && !term.shows(c.output, printed) {
			term.t.Errorf("%s\nprinted:\n%s\nbut the page shows:\n%s", c.line, printed, c.output)
		}
	}
}

// expectExcerpt checks that a file has each line of the excerpt, in order. Comments in the file do not count.
func expectExcerpt(t *testing.T, excerpt, file string) {
	var rest []string
	for line := range strings.Lines(readFile(t, file)) {
		rest = append(rest, withoutComment(line))
	}
	for line := range strings.Lines(excerpt) {
		i := slices.Index(rest, withoutComment(line))
		if i < 0 {
			t.Fatalf("%s does not have the line %q at that place", file, line)
		}
		rest = rest[i+1:]
	}
}

// checkGitHubJob lints a workflow whose one job has the given keys.
func (term *terminal) checkGitHubJob(keys string) {
	if !strings.Contains(keys, "steps:") {
		keys += "steps:\n  - run: terraform version\n"
	}
	workflow := "on: push\njobs:\n  apply:\n    runs-on: ubuntu-latest\n"
	for line := range strings.Lines(keys) {
		workflow += "    " + line
	}
	const file = "job/.github/workflows/apply.yml"
	term.write(file, workflow)
	term.run("lockd lint ~/" + file)

	// actionlint checks the inputs of an action only if the action is in the workflow's own repository.
	programs.Find(term.t, "actionlint")
	term.write(file, strings.NewReplacer("lockd/lockd/", "./", "@main", "").Replace(workflow))
	term.run(`(cd ~/job && mkdir -p .git && cp -R "$REPOSITORY/deploy" . && actionlint)`)
}

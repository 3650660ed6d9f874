package supervise

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/internal/process"
)

const ownGroup = 1

var roles = map[string]role{"sh": shell, "terraform": tool, "tofu": tool, "lockd": tool, "keeper": tool}

// treeParser reads trees such as "sh(terraform(provider) tee)". A name stands for one process throughout a case.
// It may end in & if it ignores SIGINT, ^ if it has left lockd's process group, or ~ if it is suspended.
type treeParser struct{ names []string }

func (s *treeParser) read(text string) tree {
	words := strings.Fields(strings.NewReplacer("(", " ( ", ")", " ) ").Replace(text))
	open := []*node{{}}
	for _, word := range words {
		parent := open[len(open)-1]
		switch word {
		case "(":
			open = append(open, parent.children[len(parent.children)-1])
		case ")":
			open = open[:len(open)-1]
		default:
			parent.children = append(parent.children, s.node(word))
		}
	}
	return open[0].children
}

func (s *treeParser) node(word string) *node {
	name := strings.TrimRight(word, "&^~")
	if !slices.Contains(s.names, name) {
		s.names = append(s.names, name)
	}
	n := &node{
		Info: process.Info{
			ID: process.ID{PID: slices.Index(s.names, name)}, Group: ownGroup, Paused: strings.Contains(word, "~"),
		},
		role:          roles[name],
		ignoresSIGINT: strings.Contains(word, "&"), keeper: name == "keeper",
	}
	if strings.Contains(word, "^") {
		n.Group++
	}
	return n
}

func TestWhoGetsWhichSignal(t *testing.T) {
	// step is the tree at some time after the stop began, and the signals that are due then.
	type step struct {
		after      time.Duration
		tree, want string
	}
	const soon, later, muchLater = 100 * time.Millisecond, 500 * time.Millisecond, time.Minute
	// A tree that starts with this is what is left after the command itself has ended.
	const left = "left: "
	cancel, crash := Stop{Cause: CauseCancel}, Stop{Cause: CauseCrash}
	ctrlC, termToAll := StopFor(syscall.SIGINT, true), StopFor(syscall.SIGTERM, true)
	for _, c := range []struct {
		name  string
		stop  Stop
		steps []step
	}{
		{"a tool once, and never its provider", cancel, []step{
			{0, "terraform(provider)", "INT terraform"},
			{soon, "terraform(provider)", ""},
			{muchLater, "terraform(provider)", ""},
		}},
		{"a tool that started with SIGINT ignored", cancel, []step{
			{0, "sh(terraform&)", "INT sh, INT terraform"},
			{muchLater, left + "terraform&", ""},
		}},
		{"through shells, but not below anything else", cancel, []step{
			{0, "sh(python(worker) sleep)", "INT sh, INT python, INT sleep"},
		}},
		{"a pipe's reader only if it lingers", cancel, []step{
			{0, "sh(terraform tee)", "INT sh, INT terraform"},
			{later, "sh(tee)", ""},
			{muchLater, "sh(tee)", "INT tee"},
		}},
		{"a wrapper only if it lingers", cancel, []step{
			{0, "terragrunt(terraform)", "INT terraform"},
			{later, "terragrunt", ""},
			{muchLater, "terragrunt", "INT terragrunt"},
		}},
		{"a wrapper's next tool", cancel, []step{
			{0, "terragrunt(terraform)", "INT terraform"},
			{muchLater, "terragrunt(terraform tofu)", "INT tofu"},
		}},
		{"a wrapper or what is below it, not both", cancel, []step{
			{0, "terragrunt", "INT terragrunt"},
			{soon, "terragrunt(terraform)", ""},
			{muchLater, "terragrunt(terraform)", ""},
		}},
		{"a nested run, and nothing in it", cancel, []step{{0, "lockd(keeper(terraform))", "INT lockd"}}},
		{"a tool that was on its way", cancel, []step{
			{0, "sh", "INT sh"},
			{soon, "sh(terraform)", "INT terraform"},
		}},
		{"not a script's cleaning up", cancel, []step{
			{0, "timeout(sh(terraform))", "INT sh, INT terraform"},
			{later, "timeout(sh(tofu))", ""},
			{muchLater, "timeout(sh(tofu))", ""},
		}},
		{"a leftover that ignores SIGINT", cancel, []step{
			{0, "sh(sleep& python)", "INT sh, INT sleep, INT python"},
			{soon, left + "sleep& python(worker)", "TERM sleep"},
			{later, left + "sleep& worker", "TERM worker"},
		}},
		{"a suspended run is woken", cancel, []step{
			{0, "terraform~(provider~)", "INT terraform, CONT terraform, CONT provider"},
			{soon, "terraform~(provider~)", ""},
		}},
		{"but not without its lease", Stop{Cause: CauseLoss}, []step{{0, "terraform~", "INT terraform"}}},
		{"a hang-up, which the command ignores", StopFor(syscall.SIGHUP, true), []step{
			{0, "terraform", "INT terraform"},
		}},

		{"Ctrl-C gets nothing added", ctrlC, []step{
			{0, "sh(terraform(provider))", ""},
			{soon, "sh(terraform(provider) tofu)", ""},
			{muchLater, left + "terraform(provider)", ""},
		}},
		{"Ctrl-C is taken to another group", ctrlC, []step{{0, "timeout^(terraform^)", "INT terraform"}}},
		{"unless a wrapper has had it", ctrlC, []step{{0, "python(terraform^)", ""}}},
		{"a provider orphaned after Ctrl-C", ctrlC, []step{
			{0, "terraform(provider)", ""},
			{muchLater, left + "provider", "TERM provider"},
		}},
		{"a runner's SIGTERM may have reached a tool in any group", termToAll, []step{
			{0, "timeout^(terraform^)", ""},
			{muchLater, left + "terraform^", ""},
		}},

		{"after a crash, tools first", crash, []step{
			{0, left + "terraform(provider) tee", "TERM terraform"},
			{later, left + "tee", ""},
			{muchLater, left + "tee", "TERM tee"},
		}},
		{"after a crash, each leftover once", crash, []step{
			{0, left + "provider(helper)", "TERM provider, TERM helper"},
			{muchLater, left + "provider(helper)", ""},
		}},
		{"never the keeper of a nested run", crash, []step{
			{0, left + "keeper(terraform)", ""},
			{muchLater, left + "keeper(terraform)", ""},
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s treeParser
			var m stopLog
			c.stop.Began = time.Now()
			if c.stop.Broadcast {
				m.recordBroadcast(s.read(c.steps[0].tree), c.stop.Signal, ownGroup)
			}
			for _, l := range c.steps {
				text, commandEnded := strings.CutPrefix(l.tree, left)
				var sent []string
				at := stopInput{
					Stop: c.stop, now: c.stop.Began.Add(l.after),
					tree: s.read(text), group: ownGroup, commandEnded: commandEnded,
				}
				for _, d := range m.next(at) {
					signal := strings.TrimPrefix(unix.SignalName(d.signal), "SIG")
					sent = append(sent, signal+" "+s.names[d.to.PID])
				}
				got := strings.Join(sent, ", ")
				if got != l.want {
					t.Errorf("after %v, with %s: sent %q, want %q", l.after, l.tree, got, l.want)
				}
			}
		})
	}
}

func TestOnlyTheToolItselfIsSignalledThroughItsWrappers(t *testing.T) {
	for name, steps := range map[string][][2]string{
		"a script that would pass the signal on": {{"sh(terraform)", "terraform"}, {"sh(terraform)", ""}},
		"a proxy that had yet to start it": {
			{"tenv", "tenv"}, {"tenv(terraform)", "terraform"}, {"tenv(terraform)", ""},
		},
	} {
		var s treeParser
		var m stopLog
		at := stopInput{Stop: Stop{Cause: CauseCancel}, now: time.Now(), singleTool: true}
		for _, step := range steps {
			at.tree = s.read(step[0])
			var sent []string
			for _, d := range m.next(at) {
				sent = append(sent, s.names[d.to.PID])
			}
			got := strings.Join(sent, " ")
			if got != step[1] {
				t.Errorf("%s, with %s: signalled %q, want %q", name, step[0], got, step[1])
			}
		}
	}
}

func TestLeftoverToolWaitsForARunnerThatIsOnItsWay(t *testing.T) {
	var m stopLog
	now := time.Now()
	at := stopInput{
		Stop: Stop{Cause: CauseCrash}, now: now, tree: new(treeParser).read("terraform"),
		commandEnded: true, quietUntil: now.Add(time.Second),
	}
	sent := m.next(at)
	if len(sent) != 0 {
		t.Errorf("sent %v while it should be quiet", sent)
	}
	at.now = at.quietUntil
	sent = m.next(at)
	if len(sent) != 1 || sent[0].signal != syscall.SIGTERM {
		t.Errorf("sent %v, want one SIGTERM", sent)
	}
}

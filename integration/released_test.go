package integration

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
)

var recordRelease = flag.Bool("record-release", false, "add what the binary offers now to "+releasedFile)

// releasedFile lists what releases have offered to programs. Lines are added to it, and never removed.
const releasedFile = "testdata/released/surface.txt"

func TestWhatWasReleasedIsStillThere(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	offered := slices.Concat(commandsAndFlags(d), routes(t, d), metrics(t, d))
	released := strings.Split(strings.TrimSpace(string(rig.Must(os.ReadFile(releasedFile))(t))), "\n")
	if *recordRelease {
		released = slices.Compact(slices.Sorted(slices.Values(slices.Concat(released, offered))))
		rig.WriteFile(t, ".", releasedFile, strings.TrimSpace(strings.Join(released, "\n"))+"\n")
	}
	for _, line := range released {
		if !slices.Contains(offered, line) {
			t.Errorf("this was released, and is gone: %s", line)
		}
	}
}

// commandsAndFlags reads the help of a command, and of all below it.
func commandsAndFlags(d *rig.Daemon, command ...string) []string {
	help := d.Lockd(append(slices.Clone(command), "--help")...).Expect(0)
	path := strings.Join(append([]string{"lockd"}, command...), " ")
	found := []string{"command " + path}
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	for _, match := range regexp.MustCompile(`(?m)^ {2,6}(?:-\w, )?(--[\w-]+)`).FindAllStringSubmatch(flags, -1) {
		found = append(found, "flag "+path+" "+match[1])
	}
	_, below, _ := strings.Cut(help, "\nAvailable Commands:\n")
	below, _, _ = strings.Cut(below, "\n\n")
	for line := range strings.Lines(below) {
		name := strings.Fields(line)[0]
		if name != "help" && name != "completion" {
			found = append(found, commandsAndFlags(d, append(slices.Clone(command), name)...)...)
		}
	}
	return found
}

// routes reads the API's description, which the server's own tests hold to its table of routes.
func routes(t *testing.T, d *rig.Daemon) (found []string) {
	path := ""
	entry := regexp.MustCompile(`(?m)^  (/\S*):|^    (get|put|post|delete|x-lock|x-unlock):`)
	for _, match := range entry.FindAllStringSubmatch(rig.Get(t, d.Addr+"/openapi.yaml").Body, -1) {
		if match[1] != "" {
			path = match[1]
		} else {
			found = append(found, "route "+match[2]+" "+path)
		}
	}
	return found
}

func metrics(t *testing.T, d *rig.Daemon) (found []string) {
	typeLine := regexp.MustCompile(`# TYPE (lockd_\w+ \w+)`)
	for _, match := range typeLine.FindAllStringSubmatch(rig.Get(t, d.Addr+"/metrics").Body, -1) {
		found = append(found, "metric "+match[1])
	}
	return found
}

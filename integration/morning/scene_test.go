// Package morning_test tells the stories of whoever looks after a daemon: what died, who is told, and who is kept out.
package morning_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// scene is a daemon of a test's own.
type scene struct {
	*testing.T
	*rig.Daemon
}

func start(t *testing.T, options rig.DaemonOptions) scene {
	t.Parallel()
	return scene{t, rig.StartDaemon(t, options)}
}

// call makes a request such as "GET /path", checks its status, and returns the answer.
func (s scene) call(status int, request, body string, headers ...string) (string, http.Header) {
	s.Helper()
	method, path, _ := strings.Cut(request, " ")
	r := rig.Must(http.NewRequestWithContext(s.Context(), method, s.Addr+path, strings.NewReader(body)))(s.T)
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		r.Header.Set(key, value)
	}
	answer := rig.Do(s.T, r)
	if answer.Status != status {
		s.Fatalf("%s gave %d %s, want %d", request, answer.Status, answer.Body, status)
	}
	return answer.Body, answer.Header
}

// stack is a folder whose state is the daemon's.
type stack struct {
	scene
	tool, dir string
}

// stack takes the lines of the backend block beside the addresses.
func (s scene) stack(tool, name, settings string) stack {
	st := stack{s, programs.Find(s.T, tool), s.TempDir()}
	address := `"` + s.Addr + "/tf/" + name + `"`
	rig.WriteFile(s.T, st.dir, "main.tf", `terraform {
  backend "http" {
    address        = `+address+`
    lock_address   = `+address+`
    unlock_address = `+address+"\n"+settings+`
  }
}
resource "terraform_data" "one" {}
`)
	st.plain("init").Expect(0)
	return st
}

func (st stack) plain(args ...string) *rig.Process { return st.run(st.tool, args...) }

func (st stack) run(program string, args ...string) *rig.Process {
	cmd := st.Command(program, args...)
	cmd.Dir = st.dir
	return rig.Start(st.T, cmd)
}

// orphan takes the lock on net for a Terraform that the daemon cannot watch, and returns the lock's own ID.
func (s scene) orphan(method string) string {
	const name = "net"
	id := "0f1e2d3c-4b5a-6978-8796-" + strings.Repeat("0", 11) + string(rune('a'+len(s.History(name))))
	s.call(200, method+" /tf/"+name, `{"ID":"`+id+`","Operation":"OperationTypeApply","Who":"ci@runner"}`)
	return id
}

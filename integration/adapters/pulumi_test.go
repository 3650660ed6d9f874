package adapters

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	up       = "pulumi up --yes"
	locksDir = ".pulumi/locks/organization/shop/dev/"
)

// buildPulumi returns the stand-in's folder.
var buildPulumi = sync.OnceValues(func() (string, error) {
	if output, err := exec.Command("pulumi/build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the stand-in for Pulumi: %w\n%s", err, output)
	}
	return filepath.Join(rig.Root(), "bin", "test", "pulumi"), nil
})

// stack is the stack dev of the project shop.
type stack struct {
	*site
	// name is its lease's, and root the backend's folder, if it has one.
	name, root string
}

func (s *site) onPulumi(kind string) stack {
	s.t.Helper()
	k, url := stack{site: s, root: s.path("state")}, "file://"+s.path("state")
	k.name = "pulumi/file" + k.root + "/shop/dev"
	if s.write("state/.keep", ""); kind == "s3" {
		k.root, k.name = "", "pulumi/s3/"+s.bucket+"/team/shop/dev"
		url = "s3://" + s.bucket + "/team?region=us-east-1&disableSSL=true&s3ForcePathStyle=true&endpoint=" + s.minio.Endpoint
	}
	s.env = append(s.env, "PATH="+rig.Must(buildPulumi())(s.t)+":"+filepath.Dir(rig.Binary(s.t))+":"+os.Getenv("PATH"),
		"PULUMI_HOME="+s.t.TempDir(), "PULUMI_SKIP_UPDATE_CHECK=true", "PULUMI_CREDENTIAL_STORE=plaintext", "URL="+url)
	s.write("Pulumi.yaml", "name: shop\nruntime: go\n")
	s.sh(`pulumi login "$URL"; lockd run -- pulumi stack init dev`).Expect(0)
	return k
}

// locks returns the paths below the backend's root of all that is in the stack's folder of locks.
func (k stack) locks() (paths []string) {
	k.t.Helper()
	if k.root != "" {
		for _, entry := range rig.Must(os.ReadDir(filepath.Join(k.root, locksDir)))(k.t) {
			paths = append(paths, locksDir+entry.Name())
		}
		return paths
	}
	for _, o := range rig.Must(k.minio.Client.ListObjectsV2(k.t.Context(), &s3.ListObjectsV2Input{Bucket: &k.bucket, Prefix: new("team/" + locksDir)}))(k.t).Contents {
		paths = append(paths, strings.TrimPrefix(*o.Key, "team/"))
	}
	return paths
}

func (k stack) expectLocks(want []string) {
	k.t.Helper()
	if got := k.locks(); fmt.Sprint(got) != fmt.Sprint(want) {
		k.t.Errorf("the locks are %q, want %q", got, want)
	}
}

// updating starts a run, and returns once its lease has noted the lock of the Pulumi that waits at a gate.
func (k stack) updating(gate, flags string) *rig.Process {
	k.t.Helper()
	p := k.atGate(gate, "exec lockd run "+flags+" -- "+up)
	var note string
	rig.Eventually(k.t, "the note", func() bool { note = k.AwaitHolder(k.name).Note; return note != "" })
	if want := "pulumi lock: " + k.locks()[0]; note != want {
		k.t.Errorf("the note is %q, want %q", note, want)
	}
	return p
}

func TestPulumi(t *testing.T) {
	rig.Must(buildPulumi())(t) // before any test starts its clocks
	all := map[string]func(*site){"the stack is found as Pulumi finds it": selection}
	for _, kind := range []string{"file", "s3"} {
		for name, story := range map[string]func(stack){
			"a lost machine is followed by a run that succeeds": lostPulumi,
			"a run of which one process is killed unlocks":      killedPulumi,
			"a plain run's lock is waited for":                  plainPulumiFirst,
			"a paused run leaves its successor's lock":          pausedPulumi,
		} {
			all[kind+"/"+name] = func(s *site) { story(s.onPulumi(kind)) }
		}
	}
	stories(t, all)
}

func lostPulumi(k stack) {
	p := k.updating("a", "--ttl 2s --who ci")
	k.sh(up).Expect(1, "currently locked by 1 lock")
	p.KillTree()
	k.expectEnd(k.name, lease.EndExpired)
	// The note is found though other leases have come since, and a twin of the dead lock, with its host and pid, stays.
	k.env = append(k.env, "NAME="+k.name)
	k.run(`"$NAME" --operation apply -- true`).Expect(0)
	dead, twin := k.locks()[0], locksDir+"twin.json"
	if k.root != "" {
		k.write("state/"+twin, string(rig.Must(os.ReadFile(filepath.Join(k.root, dead)))(k.t)))
	} else {
		content, _ := k.object("team/" + dead)
		k.put("team/"+twin, content)
	}
	k.run("--wait 0s -- "+up).Expect(75, "deleted the Pulumi lock that ci", "twin.json")
	k.expectLocks([]string{twin})

	if k.root != "" {
		k.sh("rm state/" + twin).Expect(0)
	} else {
		rig.Must(k.minio.Client.DeleteObject(k.t.Context(), &s3.DeleteObjectInput{Bucket: &k.bucket, Key: new("team/" + twin)}))(k.t)
	}
	k.updating("b", "--ttl 2s").KillTree()
	k.run("-- "+up).Expect(0, "deleted the Pulumi lock", "updating")
	k.expectLocks(nil)
}

func killedPulumi(k stack) {
	for part, find := range deaths {
		k.kill(find(k.atGate(part, "exec lockd run --ttl 1h -- "+up), "pulumi"))
		k.AwaitFree(k.name)
		k.expectLocks(nil)
	}
	// With no keeper to ask, the front finds the file of a Pulumi that has had no chance to unlock.
	p := k.updating("both", "--ttl 1h")
	keeper, pulumi := deaths["keeper"](p, ""), p.Find("pulumi")
	if err := keeper.Signal(syscall.SIGSTOP); err != nil {
		k.t.Fatal(err)
	}
	k.kill(pulumi)
	k.kill(keeper)
	p.AwaitOutput("deleted the lock that Pulumi left")
	k.sh(up).Expect(0)
}

func plainPulumiFirst(k stack) {
	plain := k.atGate("plain", "exec "+up)
	theirs := k.locks()
	k.run("--wait 0s -- "+up).Expect(75, fmt.Sprintf("(pid %d,", plain.Process.Pid), theirs[0])
	wrapped := k.run("-- " + up)
	wrapped.AwaitOutput("waiting")
	k.expectLocks(theirs)
	k.write("plain.open", "")
	plain.Expect(0)
	wrapped.Expect(0, "updating")
}

func pausedPulumi(k stack) {
	paused := k.updating("a", "--ttl 2s")
	paused.SignalTree(syscall.SIGSTOP)
	successor := k.updating("b", "")
	theirs := k.locks()
	paused.SignalTree(syscall.SIGCONT)
	paused.Expect(123)
	k.expectLocks(theirs)
	k.write("b.open", "")
	successor.Expect(0)
}

func selection(s *site) {
	k := s.onPulumi("file")
	s.write("app/Pulumi.yml", "\ufeffname: app\r\nruntime: go\r\nbackend:\r\n  url: file://./here\r\n")
	s.write("app/here/.keep", "")
	s.write("below/.keep", "")
	s.sh("pulumi stack init prod").Expect(0)
	root := "pulumi/file" + s.dir
	for i, c := range []struct{ variables, args, want string }{
		{"", "up -C below", "/state/shop/prod"},
		{"PULUMI_STACK=dev", "up", "/state/shop/dev"},
		{"PULUMI_STACK=dev", "-ys organization/other/qa up", "/state/other/qa"},
		{"", "--cwd=app up --stack organization/eu", "/app/here/app/eu"},
		{"PULUMI_BACKEND_URL=file://$SITE/state/", "up -C app -s us", "/state/app/us"},
	} {
		gate := fmt.Sprint(i)
		p := s.atGate(gate, c.variables+" exec lockd run -- pulumi "+c.args)
		// A note shows that lockd looked where Pulumi locked.
		rig.Eventually(s.t, "the note on "+c.want, func() bool { return s.AwaitHolder(root+c.want).Note != "" })
		s.write(gate+".open", "")
		p.Expect(0)
	}
	s.run("-- pulumi up -C app").Expect(125, "no stack is selected")
	s.sh("PULUMI_BACKEND_URL=https://"+s.minio.Endpoint+" lockd run -- "+up).Expect(125, "Pulumi Cloud", "give one NAME")
	s.run("shop -- "+up).Expect(0, "does not free itself", strings.TrimSuffix(k.name, "dev")+"prod")
}

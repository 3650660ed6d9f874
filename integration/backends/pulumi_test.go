package backends

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	up = "pulumi up --yes --skip-preview"
	// shop is a program that needs no provider. It reads the file "gate", at which it waits if that is a pipe.
	shop = "name: shop\nruntime: yaml\noutputs:\n  gate:\n    fn::readFile: ./gate\n"
)

// pulumiBackend makes a new backend. It returns its URL, its part of a lease's name, and the variables that it needs.
type pulumiBackend func(s *site) (url, place string, env []string)

func inFolder(s *site) (url, place string, env []string) {
	s.Write("state/.keep", "")
	return "file://" + s.Path("state"), "file" + s.Path("state"), nil
}

// pulumiBackends start their servers.
var pulumiBackends = map[string]func(testing.TB) pulumiBackend{
	"file": func(testing.TB) pulumiBackend { return inFolder },
	"s3": func(t testing.TB) pulumiBackend {
		minio := cluster.StartMinIO(t)
		return func(s *site) (url, place string, env []string) {
			bucket := minio.NewBucket(s.t) + "/team"
			options := "?region=us-east-1&disableSSL=true&s3ForcePathStyle=true&endpoint=" + minio.Endpoint
			return "s3://" + bucket + options, "s3/" + bucket,
				[]string{"AWS_ACCESS_KEY_ID=" + minio.AccessKey, "AWS_SECRET_ACCESS_KEY=" + minio.SecretKey}
		}
	},
	"gs": func(t testing.TB) pulumiBackend {
		gcs := cluster.StartGCS(t)
		return func(s *site) (url, place string, env []string) {
			bucket := gcs.NewBucket(s.t) + "/team"
			return "gs://" + bucket, "gs/" + bucket,
				[]string{"GOOGLE_OAUTH_ACCESS_TOKEN=token", "STORAGE_EMULATOR_HOST=" + gcs.Endpoint}
		}
	},
	"azblob": func(t testing.TB) pulumiBackend {
		azurite := cluster.StartAzurite(t)
		return func(s *site) (url, place string, env []string) {
			container := azurite.NewContainer(s.t) + "/team"
			return "azblob://" + container + "?protocol=http&domain=" + azurite.Endpoint,
				"azblob/" + azurite.Account + "/" + container,
				[]string{"AZURE_STORAGE_ACCOUNT=" + azurite.Account, "AZURE_STORAGE_KEY=" + azurite.Key}
		}
	},
}

// stack is the stack dev of the project shop.
type stack struct {
	*site
	// name is its lease's.
	name string
}

func newStack(t testing.TB, newBackend pulumiBackend, mode string) stack {
	programs.Find(t, "pulumi")
	s := newSite(t)
	if mode == "daemon" {
		s.withDaemon()
	}
	url, place, env := newBackend(s)
	s.env = append(append(s.env, env...), "URL="+url,
		"PULUMI_HOME="+t.TempDir(), "PULUMI_CONFIG_PASSPHRASE=secret", "PULUMI_CREDENTIAL_STORE=plaintext")
	// Pulumi saves while it waits at the gate, and a kill in the middle of that can leave a folder's state unreadable.
	s.env = append(s.env, "PULUMI_EXPERIMENTAL=true", "PULUMI_SKIP_CHECKPOINTS=true")
	s.Write("Pulumi.yaml", shop)
	s.Write("gate", "")
	s.sh(`pulumi login "$URL"; lockd run --strict -- pulumi stack init dev`).Expect(0)
	return stack{s, "pulumi/" + place + "/shop/dev"}
}

// updating starts a script, and returns when its Pulumi waits in the middle of an update until finish is called.
func (k stack) updating(script string) (p *rig.Process, finish func()) {
	k.t.Helper()
	_ = os.Remove(k.Path("gate"))
	err := syscall.Mkfifo(k.Path("gate"), 0o600)
	if err != nil {
		k.t.Fatal(err)
	}
	p = k.sh(script)
	var pipe *os.File
	rig.Eventually(k.t, "Pulumi to reach the gate", func() bool {
		if p.Ended() {
			k.t.Fatalf("the run has ended before the gate:\n%s", p.Output())
		}
		pipe, err = os.OpenFile(k.Path("gate"), os.O_WRONLY|syscall.O_NONBLOCK, 0) // fails until there is a reader
		return err == nil
	})
	k.t.Cleanup(func() { pipe.Close() })
	_ = os.Remove(k.Path("gate"))
	k.Write("gate", "")
	return p, func() { pipe.Close() }
}

func TestPulumi(t *testing.T) {
	t.Parallel()
	for kind, start := range pulumiBackends {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			k := newStack(t, start(t), "no-daemon")
			k.plainLockIsRespected()
			k.lostMachineIsFollowed()
			k.killedPulumiUnlocks()
		})
	}
	t.Run("file/daemon", func(t *testing.T) {
		t.Parallel()
		k := newStack(t, inFolder, "daemon")
		k.lostMachineIsFollowed()
		k.killedPulumiUnlocks()
		k.expectEnd(k.name, lease.EndCrashed)
	})
}

func (k stack) plainLockIsRespected() {
	plain, finish := k.updating("exec " + up)
	k.run("--wait 0s -- "+up).Expect(75, fmt.Sprintf("(pid %d,", plain.Process.Pid))
	k.sh(`lockd reap "pulumi+$URL"; lockd locks --json "pulumi+$URL"`).Expect(0, `"unknown"`, k.name)
	waiter := k.run("--strict -- " + up)
	waiter.AwaitOutput("waiting")
	finish()
	plain.Expect(0)
	waiter.Expect(0, "unchanged")
}

func (k stack) lostMachineIsFollowed() {
	ttl := *shortTTL
	lost, _ := k.updating(fmt.Sprintf("exec lockd run --strict --ttl %s --who ci@runner-7 -- %s", ttl, up))
	k.run(fmt.Sprintf("--wait %s -- %s", ttl+2*time.Second, up)).Expect(75, "ci@runner-7")
	lost.KillTree()
	k.sh(up).Expect(1, "currently locked by 1 lock")
	k.run("--strict -- "+up).Expect(0, "deleted the Pulumi lock", "did not finish")
}

func (k stack) killedPulumiUnlocks() {
	p, _ := k.updating("exec lockd run --strict --ttl 1m -- " + up)
	if strings.Contains(p.Output(), "did not finish") {
		k.t.Error("a clean update did not clear the warning")
	}
	rig.Kill(k.t, p.Find("pulumi"))
	p.Expect(137, "deleted the lock that Pulumi left")
	k.sh(up).Expect(0)
}

func TestPulumiEndings(t *testing.T) {
	t.Parallel()
	k := newStack(t, inFolder, "daemon")

	// Both of these exit with 2.
	k.run("-- pulumi up").Expect(2, "--yes")
	k.expectEnd(k.name, lease.EndReleased)
	p, _ := k.updating("exec lockd run -- " + up + " 2>traceback")
	rig.Signal(k.t, p.Find("pulumi"), syscall.SIGABRT)
	p.Expect(2)
	k.expectEnd(k.name, lease.EndCrashed)

	// Behind a wrapper that hides the death, and met by the shim.
	k.Write("manager/pulumi", "#!/bin/sh\n"+programs.Find(t, "pulumi")+` "$@"; true`+"\n")
	p, _ = k.updating(`PATH=$SITE/manager:$PATH exec lockd run -- sh -c '` + up + `'`)
	k.awaitFileIsRecorded()
	rig.Kill(k.t, p.Find("pulumi"))
	p.AwaitOutput("deleted the lock that Pulumi left")
	k.expectEnd(k.name, lease.EndCrashed)

	// With its keeper gone, the front finds the file.
	p, finish := k.updating("exec lockd run --ttl 1m -- " + up)
	keeper := p.Keeper()
	rig.Signal(k.t, keeper, syscall.SIGSTOP)
	rig.Kill(k.t, p.Find("pulumi"))
	rig.Kill(k.t, keeper)
	finish() // the run waits for the program, which may have been interrupted and not terminated
	p.AwaitOutput("deleted the lock that Pulumi left")
}

func (k stack) awaitFileIsRecorded() {
	rig.Eventually(k.t, "the record of Pulumi's file", func() bool {
		records, _ := filepath.Glob(k.Path("state/.pulumi/lockd/shop/dev/run-*.json"))
		if len(records) != 1 {
			return false
		}
		record, _ := os.ReadFile(records[0])
		return strings.Contains(string(record), ".pulumi/locks")
	})
}

// The machine is lost as soon as Pulumi's lock file is there, which is mostly before lockd has looked for it.
func TestPulumiMachineIsLostAsItLocks(t *testing.T) {
	t.Parallel()
	k := newStack(t, inFolder, "no-daemon")
	k.sh("rm gate; mkfifo gate").Expect(0)
	lost := k.run(fmt.Sprintf("--ttl %s -- %s", *shortTTL, up))
	rig.Eventually(t, "Pulumi's lock", func() bool {
		files, _ := filepath.Glob(k.Path("state/.pulumi/locks/organization/shop/dev/*.json"))
		return len(files) > 0
	})
	lost.KillTree()
	k.sh("rm gate; touch gate; lockd run --wait 1m -- "+up).Expect(0, "deleted the Pulumi lock")
}

func TestPulumiPausedRunLeavesItsSuccessorAlone(t *testing.T) {
	t.Parallel()
	k := newStack(t, inFolder, "no-daemon")
	paused, _ := k.updating(fmt.Sprintf("exec lockd run --ttl %s -- %s", *shortTTL, up))
	paused.SignalTree(syscall.SIGSTOP)
	successor, finish := k.updating("exec lockd run --ttl 1m -- " + up)
	paused.SignalTree(syscall.SIGCONT)
	paused.Expect(123)
	k.sh(up).Expect(1, "currently locked by 1 lock")
	k.sh("lockd doctor").Expect(0, k.name)
	finish()
	successor.Expect(0)
}

func TestPulumiLeasesTheStacksThatItChanges(t *testing.T) {
	t.Parallel()
	k := newStack(t, inFolder, "daemon")
	k.sh("pulumi stack init prod --no-select; mkdir elsewhere").Expect(0)
	prod := strings.TrimSuffix(k.name, "dev") + "prod"

	// Only a run that has looked where Pulumi locked can delete its lock.
	p, _ := k.updating("cd elsewhere; export PULUMI_OPTION_STACK=prod PULUMI_OPTION_CWD=..; exec lockd run -- " + up)
	k.daemon.AwaitHolder(prod)
	rig.Kill(k.t, p.Find("pulumi"))
	p.Expect(137, "deleted the lock that Pulumi left")

	k.daemon.Lockd("hold", prod, "--for", "1h", "--reason", "audit").Expect(0)
	for _, move := range []string{"move --dest prod", "mv --source prod"} {
		k.run("--wait 0s -- pulumi state "+move+" --yes urn").Expect(75, "audit")
	}
	k.run("--wait 0s --strict -- pulumi preview --stack prod").Expect(0)
}

// BenchmarkRecoveryOnPulumi measures from the loss of a run's machine, which has no daemon, until the next run has
// deleted its lock. The goal is a TTL and 2 s.
func BenchmarkRecoveryOnPulumi(b *testing.B) {
	const ttl = 4 * time.Second
	for kind, start := range pulumiBackends {
		b.Run(kind, func(b *testing.B) {
			k := newStack(b, start(b), "no-daemon")
			var pastTTL []time.Duration
			for b.Loop() {
				victim, _ := k.updating(fmt.Sprintf("exec lockd run --ttl %s -- %s", ttl, up))
				next := k.run(fmt.Sprintf("--ttl %s -- %s", ttl, up))
				next.AwaitOutput("waiting")
				lost := time.Now()
				victim.KillTree()
				next.AwaitOutput("deleted the Pulumi lock")
				pastTTL = append(pastTTL, time.Since(lost)-ttl)
				next.Expect(0)
			}
			rig.ReportDelays(b, "ms-past-ttl", pastTTL)
		})
	}
}

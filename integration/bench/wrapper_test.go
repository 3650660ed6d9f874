package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// timed runs a copy of cmd n times.
func timed(b *testing.B, name string, n int, cmd *exec.Cmd) contender {
	return contender{name, func() float64 {
		return medianOf(n, func() time.Duration {
			again := exec.Command(cmd.Path, cmd.Args[1:]...)
			again.Env, again.Dir = cmd.Env, cmd.Dir
			start := time.Now()
			output, err := again.CombinedOutput()
			if err != nil {
				b.Fatalf("%s: %v\n%s", name, err, output)
			}
			return time.Since(start)
		})
	}}
}

// BenchmarkWrapper times each wrapper around `true`, and weighs its processes while it holds a lock.
func BenchmarkWrapper(b *testing.B) {
	d := rig.StartDaemon(b, rig.DaemonOptions{})
	etcd := cluster.Start(b, cluster.CurrentEtcd, cluster.Options{})
	consul := cluster.Start(b, cluster.Consul, cluster.Options{})
	var contenders []contender
	weights := map[string]float64{}
	for name, argv := range map[string][]string{
		"lockd":   {"lockd", "run", "a", "--"},
		"etcdctl": {programs.Find(b, "etcdctl"), "--endpoints", etcd.Nodes[0].Endpoint, "lock", "a", "--"},
		"consul":  {programs.Find(b, "consul"), "lock", "-http-addr", consul.Nodes[0].Endpoint, "-shell=false", "a"},
	} {
		around := func(command ...string) *exec.Cmd { return d.Command(argv[0], slices.Concat(argv[1:], command)...) }
		contenders = append(contenders, timed(b, name, 20, around("true")))

		holding := rig.Start(b, around("sh", "-c", "echo holding; exec sleep 2"))
		holding.AwaitOutput("holding")
		time.Sleep(time.Second)
		for _, p := range holding.Tree() {
			if p.Program() != "sleep" {
				weights[name+"-rss-MiB"] += memory(b, p.PID, "Rss")
				weights[name+"-pss-MiB"] += memory(b, p.PID, "Pss")
			}
		}
		holding.Expect(0)
	}
	times := takeTurns(b, "ms", contenders...)
	for unit, weight := range weights {
		b.ReportMetric(weight, unit)
	}
	rig.Goal{
		What:    "lockd run -- true, against etcdctl lock",
		Without: fmt.Sprintf("%.1fms", median(times["etcdctl"])),
		With:    fmt.Sprintf("%.1fms", median(times["lockd"])),
		Result:  times.ratio(slices.Min, "etcdctl"),
		Limit:   1,
	}.Print()
	rig.Goal{What: "MiB resident in the wrapper's processes", Result: weights["lockd-rss-MiB"], Limit: 40}.Print()
	size := rig.Must(os.Stat(rig.Binary(b)))(b).Size()
	rig.Goal{What: "MiB in the binary", Result: float64(size) / (1 << 20), Limit: 45}.Print()
}

// BenchmarkTerraformApply times an apply that replaces one resource: lock, read, write and unlock.
func BenchmarkTerraformApply(b *testing.B) {
	d, terraform := rig.StartDaemon(b, rig.DaemonOptions{}), programs.Find(b, "terraform")
	consul, minio := cluster.Start(b, cluster.Consul, cluster.Options{}), cluster.StartMinIO(b)
	apply := func(name, backend string, wrapper ...string) contender {
		dir := b.TempDir()
		const resource = `resource "terraform_data" "a" { triggers_replace = timestamp() }`
		rig.WriteFile(b, dir, "main.tf", fmt.Sprintf("terraform {\n%s\n}\n%s", backend, resource))
		command := func(args ...string) *exec.Cmd {
			argv := slices.Concat(wrapper, []string{terraform}, args)
			cmd := d.Command(argv[0], argv[1:]...)
			cmd.Dir, cmd.Env = dir, append(cmd.Env, minio.Env()...)
			return cmd
		}
		rig.Start(b, command("init")).Expect(0)
		return timed(b, name, 5, command("apply", "-auto-approve"))
	}
	const (
		onConsul = `backend "consul" {
			address = %q
			path    = "a"
		}`
		onS3 = `backend "s3" {
			bucket                      = %q
			key                         = "a"
			use_lockfile                = true
			use_path_style              = true
			skip_credentials_validation = true
			skip_requesting_account_id  = true
		}`
		onSidecar = `backend "http" {
			address        = %[1]q
			lock_address   = %[1]q
			unlock_address = %[1]q
		}`
	)
	takeTurns(b, "ms",
		apply("local", ""),
		apply("consul", fmt.Sprintf(onConsul, consul.Nodes[0].Endpoint)),
		apply("s3", fmt.Sprintf(onS3, minio.Bucket)),
		apply("lockd-sidecar", fmt.Sprintf(onSidecar, d.Addr+"/tf/sidecar")),
		apply("lockd-run", `backend "http" {}`, "lockd", "run", "wrapped", "--"),
	)
}

package bench

import (
	"fmt"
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
			if output, err := again.CombinedOutput(); err != nil {
				b.Fatalf("%s: %v\n%s", name, err, output)
			}
			return time.Since(start)
		})
	}}
}

// BenchmarkWrapper times each wrapper around `true`, and weighs its processes while it holds a lock.
func BenchmarkWrapper(b *testing.B) {
	d := rig.StartDaemon(b, rig.DaemonOptions{})
	etcd, consul := cluster.Start(b, cluster.CurrentEtcd, cluster.Options{}), cluster.Start(b, cluster.Consul, cluster.Options{})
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
	takeTurns(b, "ms", contenders...).reportRatio(b, slices.Min, "etcdctl")
	for unit, weight := range weights {
		b.ReportMetric(weight, unit)
	}
}

// BenchmarkTerraformApply times an apply that replaces one resource: lock, read, write and unlock.
func BenchmarkTerraformApply(b *testing.B) {
	d, terraform := rig.StartDaemon(b, rig.DaemonOptions{}), programs.Find(b, "terraform")
	consul, minio := cluster.Start(b, cluster.Consul, cluster.Options{}), cluster.StartMinIO(b)
	apply := func(name, backend string, wrapper ...string) contender {
		dir := b.TempDir()
		rig.WriteFile(b, dir, "main.tf", fmt.Sprintf("terraform {\n%s\n}\n", backend)+`resource "terraform_data" "a" { triggers_replace = timestamp() }`)
		command := func(args ...string) *exec.Cmd {
			argv := slices.Concat(wrapper, []string{terraform}, args)
			cmd := d.Command(argv[0], argv[1:]...)
			cmd.Dir, cmd.Env = dir, append(cmd.Env, minio.Env()...)
			return cmd
		}
		rig.Start(b, command("init")).Expect(0)
		return timed(b, name, 5, command("apply", "-auto-approve"))
	}
	address := d.Addr + "/tf/sidecar"
	takeTurns(b, "ms",
		apply("local", ""),
		apply("consul", fmt.Sprintf("backend \"consul\" {\naddress = %q\npath = \"a\"\n}", consul.Nodes[0].Endpoint)),
		apply("s3", fmt.Sprintf("backend \"s3\" {\nbucket = %q\nkey = \"a\"\nuse_lockfile = true\nuse_path_style = true\n"+
			"skip_credentials_validation = true\nskip_requesting_account_id = true\n}", minio.Bucket)),
		apply("lockd-sidecar", fmt.Sprintf("backend \"http\" {\naddress = %q\nlock_address = %[1]q\nunlock_address = %[1]q\n}", address)),
		apply("lockd-run", `backend "http" {}`, "lockd", "run", "wrapped", "--"),
	)
}

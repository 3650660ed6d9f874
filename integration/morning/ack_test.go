package morning_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

func TestAckClearsTheNoteInABucket(t *testing.T) {
	for _, noDaemon := range []string{"true", "false"} {
		t.Run("no-daemon="+noDaemon, func(t *testing.T) {
			s := start(t, rig.DaemonOptions{})
			programs.Find(t, "tofu")
			minio, dir := cluster.StartMinIO(t), t.TempDir()
			bucket := minio.NewBucket(t)
			rig.WriteFile(t, dir, "main.tf", fmt.Sprintf(`terraform {
  backend "s3" {
    bucket                      = %q
    key                         = "net"
    use_lockfile                = true
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}
resource "terraform_data" "slow" {
  provisioner "local-exec" { command = "touch started; sleep 600" }
}
`, bucket))
			lockd := func(command string) *rig.Process {
				cmd := s.Command("lockd", strings.Fields(command)...)
				cmd.Dir = dir
				cmd.Env = append(append(cmd.Env, minio.Env()...),
					"LOCKD_NO_DAEMON="+noDaemon, "AWS_EC2_METADATA_DISABLED=true")
				return rig.Start(t, cmd)
			}
			lockd("run -- tofu init").Expect(0)
			apply := lockd("run -- tofu apply -auto-approve")
			rig.Eventually(t, "the apply to start", func() bool { return rig.Exists(filepath.Join(dir, "started")) })
			err := apply.Find("tofu").Signal(syscall.SIGKILL)
			if err != nil {
				t.Fatal(err)
			}
			apply.Expect(137)
			lockd("locks s3://"+bucket).Expect(0, "crashed")

			output := lockd("ack s3/"+bucket+"/net --reason no-drift").Expect(0, "acknowledged")
			if strings.Count(output, "\n") != 1 {
				t.Errorf("ack says %q", output)
			}
			output = lockd("run -- tofu plan").Expect(0)
			if strings.Contains(output, "did not finish") {
				t.Errorf("the next run is still warned: %s", output)
			}
		})
	}
}

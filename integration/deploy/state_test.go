package deploy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

func TestReleaseEncryptsStateAndKeepsItInS3(t *testing.T) {
	t.Parallel()
	minio := cluster.StartMinIO(t)
	made := decode[struct {
		Token string
		Hash  string `json:"token_sha256"`
	}](t, start(t, "lockd", "token", "ci", "--json").Expect(0))
	r := runRelease(t, fmt.Sprintf(`
config: {access: [{name: ci, token_sha256: %q, write: ["**"]}]}
state: {keySecret: keys, s3: {url: "s3://%s/a b", region: us-east-1, endpoint: %q, credentialsSecret: aws}}
extraEnv: [{name: AWS_EC2_METADATA_DISABLED, value: "true"}]
`, made.Hash, minio.Bucket, minio.URL), map[string]map[string]string{
		"keys": {"keys": strings.Repeat("ab", 32)},
		"aws":  {"AWS_ACCESS_KEY_ID": minio.AccessKey, "AWS_SECRET_ACCESS_KEY": minio.SecretKey},
	})
	r.lockd(made.Token, "state", "put", "prod", rig.WriteFile(t, t.TempDir(), "state", `{"version": 4}`)).Expect(0)
	r.lockd(made.Token, "state", "versions", "prod", "--json").Expect(0, `"key":`)
	listing := &s3.ListObjectsV2Input{Bucket: &minio.Bucket, Prefix: new("a b/")}
	objects := rig.Must(minio.Client.ListObjectsV2(t.Context(), listing))(t)
	if len(objects.Contents) != 2 || !slices.Contains(r.daemon.Args, "--state-quota=0") {
		t.Errorf("the bucket has %d objects, and the daemon the arguments %q", len(objects.Contents), r.daemon.Args)
	}
}

func TestChartRefusesHalfOfS3(t *testing.T) {
	t.Parallel()
	helm(t, "template", "state: {s3: {region: eu-west-1}}").Expect(1, "state.s3.url is empty")
	helm(t, "template", "state: {s3: {url: my-bucket}}").Expect(1, "url")
}

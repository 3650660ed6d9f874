package pulumi

import (
	"os"

	"github.com/lockd/lockd/internal/driver/gcs"
)

func (p location) openGCS(dir string) (store, error) {
	access := gcs.Access{Dir: dir, Credentials: os.Getenv("GOOGLE_CREDENTIALS")}
	if access.Credentials == "" { // Pulumi's order, which is not Terraform's
		access.AccessToken = os.Getenv("GOOGLE_OAUTH_ACCESS_TOKEN")
	}
	access.Anonymous = p.isOn("anonymous") || p.options.Get("access_id") == "-"
	bucket, err := access.Bucket(p.bucket)
	if err != nil {
		return nil, err
	}
	return bucket, p.refuseOptions("prefix anonymous access_id private_key_path")
}

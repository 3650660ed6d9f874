package cluster

import (
	"crypto/rand"
	"encoding/base64"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/internal/programs"
)

const (
	// MinIOKMSKey names the one key with which a [MinIO] can encrypt.
	MinIOKMSKey = "12345678-1234-4234-8234-123456789012" // Terraform takes only what looks like the ID of a key

	minioUser, minioRegion = "lockd-tests", "us-east-1"
)

// MinIO is a running S3 server. It serves STS too.
type MinIO struct {
	*Node
	// URL is its endpoint, and Bucket a bucket that starts empty.
	URL, Bucket string
	// Client has every right, as do AccessKey and SecretKey.
	Client               *s3.Client
	AccessKey, SecretKey string
}

// StartMinIO returns once the bucket exists. It skips the test if the program is missing; see programs.Find.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	program := programs.Find(t, "minio")
	m := &MinIO{Node: newNode(t, "minio"), AccessKey: minioUser, SecretKey: rand.Text()}
	m.URL = "http://" + m.Endpoint
	m.command = []string{
		"env", "HOME=" + m.dir, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off",
		"MINIO_ROOT_USER=" + m.AccessKey, "MINIO_ROOT_PASSWORD=" + m.SecretKey,
		"MINIO_KMS_SECRET_KEY=" + MinIOKMSKey + ":" + base64.StdEncoding.EncodeToString(make([]byte, 32)),
		program, "server", "--quiet", "--address", m.Endpoint, m.path("data"),
	}
	m.start()
	m.Client = s3.New(s3.Options{
		BaseEndpoint: &m.URL, UsePathStyle: true, Region: minioRegion, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(m.AccessKey, m.SecretKey, ""),
	})
	await(t, "MinIO", func() error { return errorOf(m.Client.ListBuckets(t.Context(), nil)) })
	m.Bucket = m.NewBucket(t)
	return m
}

// NewBucket makes one more bucket, so that tests can share the server.
func (m *MinIO) NewBucket(t testing.TB) string {
	t.Helper()
	name := randomName("b")
	_, err := m.Client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &name})
	must(t, err)
	return name
}

// Env returns the variables, as NAME=VALUE, that send every call of an AWS SDK to this server and nowhere else.
func (m *MinIO) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + m.URL, "AWS_ENDPOINT_URL_S3=" + m.URL,
		"AWS_REGION=" + minioRegion, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_ACCESS_KEY_ID=" + m.AccessKey, "AWS_SECRET_ACCESS_KEY=" + m.SecretKey,
	}
}

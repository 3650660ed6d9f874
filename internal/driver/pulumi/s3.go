package pulumi

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver/s3"
)

// s3Options are those of the URL that lockd honours, or that have no bearing on it.
const s3Options = `prefix region profile role endpoint disableSSL disable_https fips dualstack ssetype kmskeyid
	use_path_style s3ForcePathStyle hostname_immutable
	awssdk accelerate rate_limiter_capacity request_checksum_calculation response_checksum_validation`

func (p location) openS3(dir string) (store, error) {
	settings := awsclient.Settings{
		Dir: dir, Region: p.options.Get("region"), Profile: p.options.Get("profile"), Endpoint: p.s3Endpoint(),
		FIPS: p.isOn("fips"), DualStack: p.isOn("dualstack"),
		UsePathStyle: p.isOn("use_path_style") || p.isOn("s3ForcePathStyle") || p.isOn("hostname_immutable"),
	}
	if p.options.Get("role") != "" {
		settings.AssumeRole = &awsclient.Role{ARN: p.options.Get("role")}
	}
	if os.Getenv("AWS_S3_ENDPOINT") != "" && cmp.Or(settings.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3")) == "" {
		return nil, errors.New("AWS_S3_ENDPOINT is set, which lockd would follow and Pulumi does not")
	}
	return s3Store{s3.Bucket{
		Clients: awsclient.New(settings), Name: p.bucket, SkipChecksum: settings.Endpoint != "",
		Encryption: s3Encryption(p.options.Get("ssetype")), KMSKey: p.options.Get("kmskeyid"),
	}}, p.refuseOptions(s3Options)
}

func (p location) s3Endpoint() string {
	endpoint := p.options.Get("endpoint")
	scheme, host, hasScheme := strings.Cut(endpoint, "://")
	if !hasScheme {
		scheme, host = "https", endpoint
	}
	switch {
	case endpoint == "":
		return ""
	case p.isOn("disable_https"), p.isOn("disableSSL") && !hasScheme:
		scheme = "http"
	}
	return scheme + "://" + host
}

// s3Encryption spells a kind of encryption as S3 does. Pulumi takes it in any case.
func s3Encryption(kind string) string {
	if strings.EqualFold(kind, "AES256") {
		return "AES256"
	}
	return strings.ToLower(kind)
}

type s3Store struct{ bucket s3.Bucket }

func (s s3Store) Cell(leaseName, key, noteKey string) cell.Cell {
	return &s3.File{Bucket: s.bucket, Key: key, NoteKey: noteKey, Name: leaseName, Path: s.bucket.Name + "/" + key}
}

func (s s3Store) List(ctx context.Context, prefix string) (keys []string, err error) {
	client, err := s.bucket.Clients.S3(ctx)
	if err != nil {
		return nil, err
	}
	pages := awss3.NewListObjectsV2Paginator(client, &awss3.ListObjectsV2Input{Bucket: &s.bucket.Name, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			keys = append(keys, aws.ToString(object.Key))
		}
	}
	return keys, nil
}

// A cell's note is a plain object, which is all that Read and Delete need.

func (s s3Store) Read(ctx context.Context, key string) ([]byte, error) {
	return s.Cell("", key, key).ReadNote(ctx)
}

func (s s3Store) Delete(ctx context.Context, key string) error {
	return s.Cell("", key, key).DeleteNote(ctx)
}

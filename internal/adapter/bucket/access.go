// Package bucket reaches S3 the way that a tool's backend does.
package bucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/net/http/httpproxy"
)

// Access is where S3 is, and who calls it, under the names that Terraform's s3 backend gives these settings.
// What it leaves unset comes from the environment and the AWS configuration files.
type Access struct {
	// Dir is where relative paths start.
	Dir string `json:"lockd_dir"`

	Region    string `json:"region"`
	Endpoints struct {
		S3  string `json:"s3"`
		STS string `json:"sts"`
	} `json:"endpoints"`
	Endpoint       string `json:"endpoint"`
	STSEndpoint    string `json:"sts_endpoint"`
	STSRegion      string `json:"sts_region"`
	UsePathStyle   bool   `json:"use_path_style"`
	ForcePathStyle bool   `json:"force_path_style"`
	FIPS           bool   `json:"use_fips_endpoint"`
	DualStack      bool   `json:"use_dualstack_endpoint"`

	AccessKey        string   `json:"access_key"`
	SecretKey        string   `json:"secret_key"`
	Token            string   `json:"token"`
	Profile          string   `json:"profile"`
	CredentialsFile  string   `json:"shared_credentials_file"`
	CredentialsFiles []string `json:"shared_credentials_files"`
	ConfigFiles      []string `json:"shared_config_files"`
	SkipMetadata     bool     `json:"skip_metadata_api_check"`
	MetadataEndpoint string   `json:"ec2_metadata_service_endpoint"`
	AssumeRole       *Role    `json:"assume_role"`
	WebIdentity      *Role    `json:"assume_role_with_web_identity"`
	flatRole

	CABundle   string `json:"custom_ca_bundle"`
	Insecure   bool   `json:"insecure"`
	HTTPProxy  string `json:"http_proxy"`
	HTTPSProxy string `json:"https_proxy"`
	NoProxy    string `json:"no_proxy"`
}

const (
	// callPatience bounds one attempt at a call: the objects are tiny, and the SDK by itself would wait for ever.
	callPatience = 15 * time.Second
	attempts     = 5
	// metadataDisabled is the SDK's imds.ClientDisabled.
	metadataDisabled = 1
)

// Client returns one that has its credentials.
func (a Access) Client(ctx context.Context) (*s3.Client, error) {
	options, err := a.loadOptions()
	if err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, fmt.Errorf("reading the AWS configuration: %w", err)
	}
	if err := a.assumeRoles(&cfg); err != nil {
		return nil, err
	}
	if _, err := cfg.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("getting the backend's AWS credentials: %w", err)
	}
	return s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.BaseEndpoint = cmp.Or(endpoint(a.Endpoints.S3, a.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_S3_ENDPOINT")), o.BaseEndpoint)
		o.UsePathStyle = a.UsePathStyle || a.ForcePathStyle
		// Many servers that imitate S3 know none of the SDK's default checksums.
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	}), nil
}

func (a Access) loadOptions() ([]func(*config.LoadOptions) error, error) {
	var bundle io.Reader
	if a.CABundle != "" {
		pem, err := os.ReadFile(a.expandPath(a.CABundle))
		if err != nil {
			return nil, fmt.Errorf("reading custom_ca_bundle: %w", err)
		}
		bundle = bytes.NewReader(pem)
	}
	return []func(*config.LoadOptions) error{func(o *config.LoadOptions) error {
		o.Region, o.SharedConfigProfile, o.RetryMaxAttempts, o.CustomCABundle = a.Region, a.Profile, attempts, bundle
		o.HTTPClient = awshttp.NewBuildableClient().WithTimeout(callPatience).WithTransportOptions(a.route)
		o.EC2IMDSEndpoint = cmp.Or(a.MetadataEndpoint, os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), os.Getenv("AWS_METADATA_URL"))
		o.SharedConfigFiles, o.SharedCredentialsFiles = a.expandPaths(a.ConfigFiles), a.expandPaths(a.CredentialsFiles)
		if o.SharedCredentialsFiles == nil && a.CredentialsFile != "" {
			o.SharedCredentialsFiles = []string{a.expandPath(a.CredentialsFile)}
		}
		if file := os.Getenv("AWS_SHARED_CONFIG_FILE"); o.SharedConfigFiles == nil && file != "" { // Terraform's own name for it
			o.SharedConfigFiles = []string{a.expandPath(file)}
		}
		if a.AccessKey != "" {
			o.Credentials = credentials.NewStaticCredentialsProvider(a.AccessKey, a.SecretKey, a.Token)
		}
		if a.SkipMetadata {
			o.EC2IMDSClientEnableState = metadataDisabled
		}
		if a.FIPS {
			o.UseFIPSEndpoint = aws.FIPSEndpointStateEnabled
		}
		if a.DualStack {
			o.UseDualStackEndpoint = aws.DualStackEndpointStateEnabled
		}
		return nil
	}}, nil
}

func (a Access) route(t *http.Transport) {
	proxies := httpproxy.FromEnvironment()
	proxies.HTTPProxy, proxies.NoProxy = cmp.Or(a.HTTPProxy, proxies.HTTPProxy), cmp.Or(a.NoProxy, proxies.NoProxy)
	proxies.HTTPSProxy = cmp.Or(a.HTTPSProxy, proxies.HTTPSProxy, a.HTTPProxy)
	choose := proxies.ProxyFunc()
	t.Proxy = func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
	t.TLSClientConfig = cmp.Or(t.TLSClientConfig, &tls.Config{})
	t.TLSClientConfig.InsecureSkipVerify = a.Insecure
}

// endpoint returns the first that is set, or nil. Old configurations give a bare host.
func endpoint(choices ...string) *string {
	address := cmp.Or(choices...)
	if address == "" {
		return nil
	}
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	return &address
}

func (a Access) expandPath(path string) string {
	path = os.ExpandEnv(path)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(a.Dir, path)
}

func (a Access) expandPaths(paths []string) (expanded []string) {
	for _, path := range paths {
		expanded = append(expanded, a.expandPath(path))
	}
	return expanded
}

// Status returns the HTTP status with which S3 refused a call, or 0.
func Status(err error) int {
	if refusal, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return refusal.HTTPStatusCode()
	}
	return 0
}

package awsclient

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	awsbase "github.com/hashicorp/aws-sdk-go-base/v2"
)

// Settings is where AWS is, and who calls it, under the names that the s3 backend gives them.
// What it leaves unset comes from the environment and the AWS configuration files.
type Settings struct {
	// Dir is where relative paths start. Empty means this process's folder.
	Dir string `json:"-"`
	// OpenTofu is set where OpenTofu's reading of the settings counts, and not Terraform's.
	OpenTofu bool `json:"-"`

	Region           string    `json:"region"`
	Endpoints        Endpoints `json:"endpoints"`
	Endpoint         string    `json:"endpoint"`
	DynamoDBEndpoint string    `json:"dynamodb_endpoint"`
	IAMEndpoint      string    `json:"iam_endpoint"`
	STSEndpoint      string    `json:"sts_endpoint"`
	STSRegion        string    `json:"sts_region"`
	UsePathStyle     bool      `json:"use_path_style"`
	ForcePathStyle   bool      `json:"force_path_style"`
	FIPS             bool      `json:"use_fips_endpoint"`
	DualStack        bool      `json:"use_dualstack_endpoint"`

	AccessKey        string   `json:"access_key"`
	SecretKey        string   `json:"secret_key"`
	Token            string   `json:"token"`
	Profile          string   `json:"profile"`
	CredentialsFile  string   `json:"shared_credentials_file"`
	CredentialsFiles []string `json:"shared_credentials_files"`
	ConfigFiles      []string `json:"shared_config_files"`
	SkipMetadata     *bool    `json:"skip_metadata_api_check"`
	MetadataEndpoint string   `json:"ec2_metadata_service_endpoint"`
	MetadataMode     string   `json:"ec2_metadata_service_endpoint_mode"`
	AssumeRole       *Role    `json:"assume_role"`
	WebIdentity      *Role    `json:"assume_role_with_web_identity"`
	flatRole

	AllowedAccounts   []string `json:"allowed_account_ids"`
	ForbiddenAccounts []string `json:"forbidden_account_ids"`
	SkipValidation    bool     `json:"skip_credentials_validation"`
	SkipAccountID     bool     `json:"skip_requesting_account_id"`

	CABundle   string  `json:"custom_ca_bundle"`
	Insecure   bool    `json:"insecure"`
	HTTPProxy  *string `json:"http_proxy"`
	HTTPSProxy *string `json:"https_proxy"`
	NoProxy    string  `json:"no_proxy"`
	MaxRetries *int    `json:"max_retries"`
	RetryMode  string  `json:"retry_mode"`
}

// Endpoints replaces the addresses of services.
type Endpoints struct {
	S3       string `json:"s3"`
	DynamoDB string `json:"dynamodb"`
	IAM      string `json:"iam"`
	STS      string `json:"sts"`
	SSO      string `json:"sso"`
}

const defaultMaxRetries = 5

// Parse reads the settings of an s3 backend, as init or a saved plan has them.
func Parse(config json.RawMessage) (Settings, error) {
	var s Settings
	// Init saves every setting that its version knows, so those that are missing tell the version.
	var known struct {
		UsePathStyle   json.RawMessage `json:"use_path_style"`
		ForcePathStyle json.RawMessage `json:"force_path_style"`
		LegacyWorkflow json.RawMessage `json:"use_legacy_workflow"`
	}
	err := cmp.Or(json.Unmarshal(config, &s), json.Unmarshal(config, &known))
	if err != nil {
		return Settings{}, err
	}
	before16 := known.ForcePathStyle != nil && known.UsePathStyle == nil
	if before16 && s.CredentialsFile != "" {
		s.CredentialsFiles = []string{s.CredentialsFile} // there it beats the variable
	}
	if s.Profile == "" || os.Getenv("AWS_ACCESS_KEY_ID") == "" || os.Getenv("AWS_SECRET_ACCESS_KEY") == "" {
		return s, nil
	}
	switch {
	case before16 || string(known.LegacyWorkflow) == "true":
		s.Profile = "" // there the environment's keys come before the profile
	case string(known.LegacyWorkflow) == "null":
		return Settings{}, errors.New("both profile and AWS_ACCESS_KEY_ID are set, and which of them counts " +
			"depends on the version unless use_legacy_workflow is set")
	}
	return s, nil
}

// base fills the library's configuration in as the backend does.
func (s Settings) base() (*awsbase.Config, error) {
	credentialsFile := cmp.Or(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), s.CredentialsFile)
	c := &awsbase.Config{
		Region: s.Region, Profile: s.Profile, AccessKey: s.AccessKey, SecretKey: s.SecretKey, Token: s.Token,
		UseFIPSEndpoint: s.FIPS, UseDualStackEndpoint: s.DualStack, StsRegion: s.STSRegion,
		IamEndpoint: endpoint("IAM", s.Endpoints.IAM, s.IAMEndpoint),
		StsEndpoint: endpoint("STS", s.Endpoints.STS, s.STSEndpoint),
		SsoEndpoint: cmp.Or(s.Endpoints.SSO, os.Getenv("AWS_ENDPOINT_URL_SSO")),

		SharedCredentialsFiles: s.files(s.CredentialsFiles, credentialsFile),
		SharedConfigFiles:      s.files(s.ConfigFiles, os.Getenv("AWS_SHARED_CONFIG_FILE")),
		EC2MetadataServiceEndpoint: cmp.Or(
			s.MetadataEndpoint, os.Getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), os.Getenv("AWS_METADATA_URL")),
		EC2MetadataServiceEndpointMode: s.MetadataMode,

		AllowedAccountIds: s.AllowedAccounts, ForbiddenAccountIds: s.ForbiddenAccounts,
		SkipCredsValidation: s.SkipValidation, SkipRequestingAccountId: s.SkipAccountID,

		CustomCABundle: s.path(cmp.Or(s.CABundle, os.Getenv("AWS_CA_BUNDLE"))), Insecure: s.Insecure,
		HTTPProxy: s.HTTPProxy, HTTPSProxy: s.HTTPSProxy, NoProxy: s.NoProxy,
		MaxRetries: *cmp.Or(s.MaxRetries, new(defaultMaxRetries)), RetryMode: aws.RetryMode(s.RetryMode),
		SuppressDebugLog: true,
	}
	if s.OpenTofu {
		c.HTTPProxyMode = awsbase.HTTPProxyModeSeparate
	}
	if s.SkipMetadata != nil {
		c.EC2MetadataServiceEnableState = imds.ClientEnabled
		if *s.SkipMetadata {
			c.EC2MetadataServiceEnableState = imds.ClientDisabled
		}
	}
	return c, cmp.Or(s.addWebIdentity(c), s.addRole(c))
}

// endpoint returns the address that a service is given by a setting or by its own variables, or "".
func endpoint(service string, settings ...string) string {
	variable := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_"+service), os.Getenv("AWS_"+service+"_ENDPOINT"))
	address := cmp.Or(cmp.Or(settings...), variable)
	if address != "" && !strings.Contains(address, "://") {
		return "https://" + address // old configurations give a bare host
	}
	return address
}

// files returns list, or else other if that is set.
func (s Settings) files(list []string, other string) (paths []string) {
	if list == nil && other != "" {
		list = []string{other}
	}
	for _, file := range list {
		paths = append(paths, s.path(file))
	}
	return paths
}

// path makes a relative path start where the tool runs. The library expands "~" and variables.
func (s Settings) path(file string) string {
	expanded := os.ExpandEnv(file)
	if expanded == "" || strings.HasPrefix(expanded, "~") || filepath.IsAbs(expanded) {
		return file
	}
	return filepath.Join(s.Dir, file)
}

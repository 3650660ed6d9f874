package bucket

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
)

// Role is one to assume.
type Role struct {
	ARN         string   `json:"role_arn"`
	SessionName string   `json:"session_name"`
	Duration    string   `json:"duration"`
	Policy      string   `json:"policy"`
	PolicyARNs  []string `json:"policy_arns"`

	ExternalID     string            `json:"external_id"`
	SourceIdentity string            `json:"source_identity"`
	Tags           map[string]string `json:"tags"`
	TransitiveTags []string          `json:"transitive_tag_keys"`

	Token     string `json:"web_identity_token"`
	TokenFile string `json:"web_identity_token_file"`
}

// flatRole is the older spelling of assume_role, which OpenTofu still takes.
type flatRole struct {
	RoleARN        string            `json:"role_arn"`
	SessionName    string            `json:"session_name"`
	ExternalID     string            `json:"external_id"`
	Policy         string            `json:"assume_role_policy"`
	PolicyARNs     []string          `json:"assume_role_policy_arns"`
	Tags           map[string]string `json:"assume_role_tags"`
	TransitiveTags []string          `json:"assume_role_transitive_tag_keys"`
}

// assumeRoles gives cfg the credentials of the web identity's role, and then of the role that this assumes.
func (a Access) assumeRoles(cfg *aws.Config) error {
	newClient := func() *sts.Client {
		return sts.NewFromConfig(*cfg, func(o *sts.Options) {
			o.Region = cmp.Or(a.STSRegion, o.Region)
			o.BaseEndpoint = cmp.Or(endpoint(a.Endpoints.STS, a.STSEndpoint, os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_STS_ENDPOINT")), o.BaseEndpoint)
		})
	}
	if r := a.WebIdentity; r != nil {
		duration, err := r.duration()
		if err != nil {
			return err
		}
		cfg.Credentials = aws.NewCredentialsCache(stscreds.NewWebIdentityRoleProvider(newClient(), cmp.Or(r.ARN, os.Getenv("AWS_ROLE_ARN")), a.identityToken(),
			func(o *stscreds.WebIdentityRoleOptions) {
				o.RoleSessionName = cmp.Or(r.SessionName, os.Getenv("AWS_ROLE_SESSION_NAME"))
				o.Duration, o.Policy, o.PolicyARNs = duration, optional(r.Policy), r.policies()
			}))
	}
	r := cmp.Or(a.AssumeRole, &Role{
		ARN: a.RoleARN, SessionName: a.SessionName, ExternalID: a.ExternalID, Policy: a.Policy, PolicyARNs: a.PolicyARNs,
		Tags: a.Tags, TransitiveTags: a.TransitiveTags,
	})
	duration, err := r.duration()
	if r.ARN == "" || err != nil {
		return err
	}
	cfg.Credentials = aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(newClient(), r.ARN, func(o *stscreds.AssumeRoleOptions) {
		o.RoleSessionName, o.Duration, o.Policy, o.PolicyARNs = r.SessionName, duration, optional(r.Policy), r.policies()
		o.ExternalID, o.SourceIdentity, o.TransitiveTagKeys = optional(r.ExternalID), optional(r.SourceIdentity), r.TransitiveTags
		for key, value := range r.Tags {
			o.Tags = append(o.Tags, types.Tag{Key: &key, Value: &value})
		}
	}))
	return nil
}

type literalToken string

func (t literalToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

func (a Access) identityToken() stscreds.IdentityTokenRetriever {
	r := a.WebIdentity
	if token := cmp.Or(r.Token, os.Getenv("AWS_WEB_IDENTITY_TOKEN")); token != "" && r.TokenFile == "" {
		return literalToken(token)
	}
	return stscreds.IdentityTokenFile(a.expandPath(cmp.Or(r.TokenFile, os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"))))
}

func (r *Role) duration() (time.Duration, error) {
	duration, err := time.ParseDuration(cmp.Or(r.Duration, "0s"))
	if err != nil {
		return 0, fmt.Errorf("the duration of the role %s: %w", r.ARN, err)
	}
	return duration, nil
}

func (r *Role) policies() (policies []types.PolicyDescriptorType) {
	for _, arn := range r.PolicyARNs {
		policies = append(policies, types.PolicyDescriptorType{Arn: &arn})
	}
	return policies
}

func optional(s string) *string {
	if s = strings.TrimSpace(s); s == "" {
		return nil
	}
	return &s
}

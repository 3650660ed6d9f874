package awsclient

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	awsbase "github.com/hashicorp/aws-sdk-go-base/v2"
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
	Seconds        int               `json:"assume_role_duration_seconds"`
	ExternalID     string            `json:"external_id"`
	Policy         string            `json:"assume_role_policy"`
	PolicyARNs     []string          `json:"assume_role_policy_arns"`
	Tags           map[string]string `json:"assume_role_tags"`
	TransitiveTags []string          `json:"assume_role_transitive_tag_keys"`
}

func (s Settings) addRole(c *awsbase.Config) error {
	r := cmp.Or(s.AssumeRole, &Role{
		ARN: s.RoleARN, SessionName: s.SessionName, Duration: fmt.Sprintf("%ds", s.Seconds), ExternalID: s.ExternalID,
		Policy: s.Policy, PolicyARNs: s.PolicyARNs, Tags: s.Tags, TransitiveTags: s.TransitiveTags,
	})
	if r.ARN == "" {
		return nil
	}
	duration, err := r.duration()
	c.AssumeRole = []awsbase.AssumeRole{{
		RoleARN: r.ARN, SessionName: r.SessionName, Duration: duration, ExternalID: r.ExternalID,
		Policy: strings.TrimSpace(r.Policy), PolicyARNs: r.PolicyARNs,
		SourceIdentity: r.SourceIdentity, Tags: r.Tags, TransitiveTagKeys: r.TransitiveTags,
	}}
	return err
}

func (s Settings) addWebIdentity(c *awsbase.Config) error {
	if s.WebIdentity == nil {
		return nil
	}
	r := *s.WebIdentity
	if s.OpenTofu { // Terraform fills no gap in the block from the environment
		r.ARN = cmp.Or(r.ARN, os.Getenv("AWS_ROLE_ARN"))
		r.SessionName = cmp.Or(r.SessionName, os.Getenv("AWS_ROLE_SESSION_NAME"))
		r.Token = cmp.Or(r.Token, os.Getenv("AWS_WEB_IDENTITY_TOKEN"))
		r.TokenFile = cmp.Or(r.TokenFile, os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"))
	}
	duration, err := r.duration()
	c.AssumeRoleWithWebIdentity = &awsbase.AssumeRoleWithWebIdentity{
		RoleARN: r.ARN, SessionName: r.SessionName, Duration: duration,
		Policy: strings.TrimSpace(r.Policy), PolicyARNs: r.PolicyARNs,
		WebIdentityToken: r.Token, WebIdentityTokenFile: s.path(r.TokenFile),
	}
	return err
}

func (r *Role) duration() (time.Duration, error) {
	duration, err := time.ParseDuration(cmp.Or(r.Duration, "0s"))
	if err != nil {
		return 0, fmt.Errorf("the duration of the role %s: %w", r.ARN, err)
	}
	return duration, nil
}

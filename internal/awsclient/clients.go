// Package awsclient reaches S3 and DynamoDB as Terraform's s3 backend does, on the library that it uses.
//
// It logs nothing, and asks STS or IAM who the caller is only if the settings allow or forbid accounts.
package awsclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/logging"
)

const (
	// attemptTimeout bounds one attempt at a call, for which the SDK by itself would wait for ever.
	attemptTimeout = 15 * time.Second
	// loadTimeout leaves a credential_process the minute that the SDK gives it.
	loadTimeout = 90 * time.Second
	// maxBackoff keeps a renewal from sleeping through the end of an outage.
	maxBackoff = time.Second
	// anyRegion is for servers that have no regions.
	anyRegion = "us-east-1"
)

// Clients gets its credentials at its first use, and tries again at the next if that fails.
// It is safe for concurrent use.
type Clients struct {
	settings Settings
	// standalone is set if there is no backend block, in which path style could have been asked for.
	standalone bool
	timeout    time.Duration
	services   atomic.Pointer[services]
}

type services struct {
	s3       *s3.Client
	dynamoDB *dynamodb.Client
}

// loading lets one load run at a time.
var loading = make(chan struct{}, 1)

// New is for locks, whose calls are small. It calls nobody.
func New(settings Settings) *Clients { return &Clients{settings: settings, timeout: attemptTimeout} }

// Standalone is for commands with no backend block, which find the services as the AWS tools do. A server other
// than AWS needs no region and no host name for each bucket. An empty region means the environment's. An attempt
// lasts as long as its context. It calls nobody.
func Standalone(region string) *Clients {
	return &Clients{settings: Settings{Region: region}, standalone: true}
}

// ErrNoRegion means that the environment names neither a region nor a server.
var ErrNoRegion = errors.New("no AWS region is set")

// CheckEnvironment finds the mistakes in the AWS variables and files that show without calling anyone.
func CheckEnvironment(ctx context.Context) error {
	loaded, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return fmt.Errorf("reading the AWS settings: %w", err)
	}
	options := s3.NewFromConfig(loaded).Options()
	if options.Region == "" && options.BaseEndpoint == nil && endpoint("S3") == "" {
		return ErrNoRegion
	}
	return nil
}

// S3 returns a client that has its credentials.
func (c *Clients) S3(ctx context.Context) (*s3.Client, error) {
	loaded, err := c.connect(ctx)
	return loaded.s3, err
}

// DynamoDB returns a client that has its credentials.
func (c *Clients) DynamoDB(ctx context.Context) (*dynamodb.Client, error) {
	loaded, err := c.connect(ctx)
	return loaded.dynamoDB, err
}

// S3Server returns the endpoint of a server that imitates S3, or else reports that S3 is Amazon's own.
// Before the first use neither is known.
func (c *Clients) S3Server() (endpoint string, isAmazon bool) {
	loaded := c.services.Load()
	if loaded == nil {
		return "", false
	}
	endpoint = unlessAmazon(aws.ToString(loaded.s3.Options().BaseEndpoint))
	return endpoint, endpoint == ""
}

// GivenS3Server returns the endpoint of a server that imitates S3, if a setting or a variable gives one.
// It reads no profile, and calls nobody.
func (c *Clients) GivenS3Server() string {
	own := endpoint("S3", c.settings.Endpoints.S3, c.settings.Endpoint)
	return unlessAmazon(strings.TrimSuffix(cmp.Or(own, os.Getenv("AWS_ENDPOINT_URL")), "/"))
}

// unlessAmazon returns "" for an endpoint of Amazon's own S3, and any other as it is.
func unlessAmazon(endpoint string) string {
	address, err := url.Parse(endpoint)
	if err != nil {
		return endpoint
	}
	// Load balancers and instances, behind which anything may run, have names in that domain too.
	host := address.Hostname()
	if strings.HasSuffix(host, ".amazonaws.com") && strings.HasPrefix(host, "s3.") {
		return ""
	}
	return endpoint
}

func (c *Clients) connect(ctx context.Context) (services, error) {
	loaded := c.services.Load()
	if loaded != nil {
		return *loaded, nil
	}
	select {
	case loading <- struct{}{}:
		defer func() { <-loading }()
	case <-ctx.Done():
		return services{}, ctx.Err()
	}
	loaded = c.services.Load()
	if loaded != nil {
		return *loaded, nil
	}
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	config, err := c.settings.load(ctx)
	if err != nil {
		return services{}, fmt.Errorf("getting AWS credentials: %w", err)
	}
	loaded = c.build(config)
	c.services.Store(loaded)
	return *loaded, nil
}

func (c *Clients) build(config aws.Config) *services {
	config.Logger = logging.Nop{}
	newRetryer := config.Retryer
	config.Retryer = func() aws.Retryer { return retry.AddWithMaxBackoffDelay(newRetryer(), maxBackoff) }
	httpClient, canBuild := config.HTTPClient.(*awshttp.BuildableClient)
	if canBuild {
		config.HTTPClient = httpClient.WithTimeout(c.timeout)
	}
	return &services{s3.NewFromConfig(config, c.configureS3), dynamodb.NewFromConfig(config, c.configureDynamoDB)}
}

// Terraform takes a service's own endpoint as it is, where the SDK would refuse it beside FIPS or dual-stack.
func (c *Clients) configureS3(o *s3.Options) {
	address := endpoint("S3", c.settings.Endpoints.S3, c.settings.Endpoint)
	if address != "" {
		o.BaseEndpoint = &address
		o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateDisabled
		o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
	}
	o.UsePathStyle = c.settings.UsePathStyle || c.settings.ForcePathStyle || (c.standalone && o.BaseEndpoint != nil)
	if c.standalone || o.BaseEndpoint != nil {
		o.Region = cmp.Or(o.Region, anyRegion)
	}
	// Many servers that imitate S3 know none of the SDK's default checksums.
	o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
	o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
}

func (c *Clients) configureDynamoDB(o *dynamodb.Options) {
	address := endpoint("DYNAMODB", c.settings.Endpoints.DynamoDB, c.settings.DynamoDBEndpoint)
	if address != "" {
		o.BaseEndpoint = &address
		o.EndpointOptions.UseFIPSEndpoint = aws.FIPSEndpointStateDisabled
		o.EndpointOptions.UseDualStackEndpoint = aws.DualStackEndpointStateDisabled
	}
	if o.BaseEndpoint != nil {
		o.Region = cmp.Or(o.Region, anyRegion)
	}
}

package cluster

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/internal/programs"
)

// anyKey is for emulators that check no signature.
const anyKey = "test"

// DynamoDB is a running DynamoDB emulator, which takes any credentials.
type DynamoDB struct {
	*Node
	URL    string
	Client *dynamodb.Client
}

// StartMoto starts moto, which serves S3, STS and DynamoDB on one port and takes any credentials.
// Its conditional writes are not atomic when requests race.
func StartMoto(t testing.TB) (*MinIO, *DynamoDB) {
	t.Helper()
	program := programs.Find(t, "moto_server")
	n := StartServer(t, "moto", func(endpoint, _ string) []string {
		host, port, _ := net.SplitHostPort(endpoint)
		return []string{"AWS_EC2_METADATA_DISABLED=true", program, "--host", host, "--port", port}
	})
	m := &MinIO{Node: n, URL: "http://" + n.Endpoint, AccessKey: anyKey, SecretKey: anyKey}
	m.Client = s3.New(s3.Options{
		BaseEndpoint: &m.URL, UsePathStyle: true, Region: minioRegion, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(anyKey, anyKey, ""),
	})
	m.Bucket = m.NewBucket(t)
	return m, dynamoDBAt(n)
}

// surviveAborts is a script for Node.js. Without it, dynalite crashes when a client dies in the middle of a request.
const surviveAborts = `process.on("uncaughtException", (error) => { if (error.code !== "ECONNRESET") throw error })`

// StartDynalite starts dynalite, which keeps its tables in memory.
func StartDynalite(t testing.TB) *DynamoDB {
	t.Helper()
	program := programs.Find(t, "dynalite")
	return dynamoDBAt(StartServer(t, "dynalite", func(endpoint, dir string) []string {
		script := filepath.Join(dir, "survive-aborts.cjs")
		must(t, os.WriteFile(script, []byte(surviveAborts), 0o600))
		host, port, _ := net.SplitHostPort(endpoint)
		return []string{
			"NODE_OPTIONS=--require " + strconv.Quote(script),
			program, "--host", host, "--port", port, "--createTableMs", "0",
		}
	}))
}

func dynamoDBAt(n *Node) *DynamoDB {
	d := &DynamoDB{Node: n, URL: "http://" + n.Endpoint}
	d.Client = dynamodb.New(dynamodb.Options{
		BaseEndpoint: &d.URL, Region: minioRegion, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(anyKey, anyKey, ""),
	})
	return d
}

// NewTable makes a table of the kind that Terraform locks in.
func (d *DynamoDB) NewTable(t testing.TB) string {
	t.Helper()
	name := randomName("t")
	_, err := d.Client.CreateTable(t.Context(), &dynamodb.CreateTableInput{
		TableName: &name, BillingMode: types.BillingModePayPerRequest,
		KeySchema: []types.KeySchemaElement{{AttributeName: new("LockID"), KeyType: types.KeyTypeHash}},
		AttributeDefinitions: []types.AttributeDefinition{
			{AttributeName: new("LockID"), AttributeType: types.ScalarAttributeTypeS},
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	await(t, "the table", func() error {
		return errorOf(d.Client.Scan(t.Context(), &dynamodb.ScanInput{TableName: &name}))
	})
	return name
}

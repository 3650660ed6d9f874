package s3

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/marker"
)

// The places in which the s3 backend keeps locks.
var (
	BucketPlace = marker.Place{Scheme: "s3", Form: "s3://BUCKET[/PREFIX]", List: listing(listBucket), Holding: pathOf}
	TablePlace  = marker.Place{Scheme: "dynamodb", Form: "dynamodb://TABLE", List: listing(listTable)}
)

// lister calls found for each lock and each note, and stops when that returns false.
type lister func(ctx context.Context, where string, looked func(int), found func(cell.Cell) bool) error

// listing makes a [marker.Place.List] that yields each state once.
func listing(list lister) func(context.Context, string, func(int)) iter.Seq2[marker.Entry, error] {
	return func(ctx context.Context, where string, looked func(int)) iter.Seq2[marker.Entry, error] {
		return func(yield func(marker.Entry, error) bool) {
			seen := map[string]bool{}
			err := list(ctx, where, looked, func(c cell.Cell) bool {
				path := c.Describe().Path
				if seen[path] {
					return true
				}
				seen[path] = true
				return yield(&marker.Marker{Cell: c}, nil)
			})
			if err != nil {
				yield(nil, err)
			}
		}
	}
}

// pathOf returns as much of BUCKET/KEY as a lease's name spells out.
func pathOf(name string) string {
	path, isOurs := strings.CutPrefix(name, "s3/")
	if !isOurs {
		return ""
	}
	prefix, _, _ := strings.Cut(path, "%")
	return prefix
}

func listBucket(ctx context.Context, where string, looked func(int), found func(cell.Cell) bool) error {
	name, prefix, _ := strings.Cut(where, "/")
	if name == "" {
		return errors.New("the bucket is missing from s3://BUCKET[/PREFIX]")
	}
	bucket := Bucket{Clients: awsclient.Standalone(""), Name: name, SkipChecksum: true}
	err := bucket.listLocks(ctx, prefix, looked, found)
	region := bucketRegion(err)
	if region != "" {
		bucket.Clients = awsclient.Standalone(region)
		err = bucket.listLocks(ctx, prefix, looked, found)
	}
	return explain("listing", bucket.address(prefix), err)
}

func (b Bucket) listLocks(ctx context.Context, prefix string, looked func(int), found func(cell.Cell) bool) error {
	client, err := b.Clients.S3(ctx)
	if err != nil {
		return err
	}
	pages := awss3.NewListObjectsV2Paginator(client, &awss3.ListObjectsV2Input{Bucket: &b.Name, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		looked(len(page.Contents))
		for _, object := range page.Contents {
			stateKey, isOurs := strings.CutSuffix(aws.ToString(object.Key), lockSuffix)
			if !isOurs {
				stateKey, isOurs = strings.CutSuffix(stateKey, noteSuffix)
			}
			if !isOurs {
				continue
			}
			file := lockFile(b, stateKey)
			file.copyEncryption = true
			if !found(file) {
				return nil
			}
		}
	}
	return nil
}

func listTable(ctx context.Context, where string, looked func(int), found func(cell.Cell) bool) error {
	table := strings.TrimSuffix(where, "/")
	if table == "" {
		return errors.New("the table is missing from dynamodb://TABLE")
	}
	clients := awsclient.Standalone("")
	client, err := clients.DynamoDB(ctx)
	if err != nil {
		return err
	}
	pages := dynamodb.NewScanPaginator(client, &dynamodb.ScanInput{TableName: &table, ConsistentRead: new(true)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return explain("listing", "dynamodb://"+table, err)
		}
		looked(len(page.Items))
		for _, row := range page.Items {
			id := string(textOf(row, idAttribute))
			switch {
			case row[noteAttribute] != nil:
				id = strings.TrimSuffix(id, noteIDSuffix)
			case row[infoAttribute] == nil: // a digest
				continue
			}
			if !found(item{clients: clients, table: table, id: id}) {
				return nil
			}
		}
	}
	return nil
}

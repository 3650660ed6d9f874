package s3

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
)

// Only a key that ends as the state's does shows as a workspace, so neither of these can.
const lockSuffix, noteSuffix = ".tflock", ".lockd-note"

// File is a [cell.Cell] that is one object. Its note is another.
type File struct {
	Bucket       Bucket
	Key, NoteKey string
	// Name and Path are for its [cell.Description].
	Name, Path string

	// copyEncryption is set where the backend's settings are not known, so that writes are encrypted as the lock was.
	copyEncryption   bool
	copiedEncryption atomic.Pointer[Bucket]
	// unquoted is set once the server has refused the right ETag in quotes, as Ceph does.
	unquoted atomic.Bool
}

// lockFile returns the cell in which use_lockfile locks a state.
func lockFile(bucket Bucket, stateKey string) *File {
	path := bucket.Name + "/" + stateKey
	return &File{
		Bucket: bucket, Key: stateKey + lockSuffix, NoteKey: stateKey + noteSuffix, Name: leaseName(path), Path: path,
	}
}

// leaseName takes BUCKET/KEY.
func leaseName(path string) string { return driver.Name("s3/" + path) }

// Describe implements [cell.Cell].
func (f *File) Describe() cell.Description {
	server, isAmazon := f.Bucket.Clients.S3Server()
	if server != "" {
		server += "/" + f.Bucket.Name
	}
	address := f.Bucket.address(f.Key)
	return cell.Description{Name: f.Name, Address: address, Path: f.Path, Server: server, ConditionalSwap: isAmazon}
}

// Scratch implements [cell.Scratcher].
func (f *File) Scratch() cell.Cell {
	key := f.Key + ".lockd-check-" + rand.Text()
	return &File{Bucket: f.Bucket, Key: key, NoteKey: key + noteSuffix, Name: f.Name, Path: f.Path}
}

// Read implements [cell.Cell].
func (f *File) Read(ctx context.Context) (cell.Record, error) {
	out, body, err := f.read(ctx, f.Key)
	if isMissing(err) {
		now, _ := http.ParseTime(awsclient.Response(err).Header.Get("Date")) // zero if the server does not say
		return cell.Record{Now: now}, nil
	}
	if err != nil {
		return cell.Record{}, shortError(err)
	}
	version := cell.Version(aws.ToString(out.ETag))
	if version == "" {
		return cell.Record{}, fmt.Errorf("it has no ETag: %w", cell.ErrUnsupported)
	}
	now, _ := awsmiddleware.GetServerTime(out.ResultMetadata)
	written := aws.ToTime(out.LastModified)
	return cell.Record{Version: version, Content: cell.Split(body), Written: written, Now: now}, nil
}

func (f *File) read(ctx context.Context, key string) (*awss3.GetObjectOutput, []byte, error) {
	out, err := f.Bucket.get(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	defer out.Body.Close()
	if f.copyEncryption {
		bucket := f.Bucket
		bucket.Encryption, bucket.KMSKey = string(out.ServerSideEncryption), aws.ToString(out.SSEKMSKeyId)
		f.copiedEncryption.Store(&bucket)
	}
	body, err := io.ReadAll(io.LimitReader(out.Body, cell.MaxSize))
	return out, body, err
}

func (f *File) putInput(key string, body []byte) *awss3.PutObjectInput {
	copiedEncryption := f.copiedEncryption.Load()
	if copiedEncryption != nil {
		return copiedEncryption.putInput(key, body)
	}
	return f.Bucket.putInput(key, body)
}

// Swap implements [cell.Cell]. Like any write that the SDK repeats, it may fail on its own first attempt's success.
func (f *File) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	var out *awss3.PutObjectOutput
	err := f.ifMatch(ctx, old, func(etag *string) (err error) {
		in := f.putInput(f.Key, cell.Join(content))
		in.IfMatch = etag
		if etag == nil {
			in.IfNoneMatch = new("*")
		}
		out, err = f.Bucket.put(ctx, in)
		return err
	})
	switch {
	case isChanged(err), old != "" && isMissing(err):
		return cell.Receipt{}, cell.ErrChanged
	case awsclient.Status(err) == http.StatusNotImplemented:
		return cell.Receipt{}, cell.ErrUnsupported
	case err != nil:
		return cell.Receipt{}, shortError(err)
	}
	now, _ := awsmiddleware.GetServerTime(out.ResultMetadata)
	return cell.Receipt{Version: cell.Version(aws.ToString(out.ETag)), Now: now}, nil
}

func isChanged(err error) bool {
	status := awsclient.Status(err)
	return status == http.StatusPreconditionFailed || status == http.StatusConflict
}

// ifMatch makes a call with a version as the server wants it in If-Match, or with nil for no version.
func (f *File) ifMatch(ctx context.Context, version cell.Version, call func(etag *string) error) error {
	quoted := string(version)
	bare := strings.Trim(quoted, `"`)
	switch {
	case version == "":
		return call(nil)
	case f.unquoted.Load() || bare == quoted:
		return call(&bare)
	}
	err := call(&quoted)
	if awsclient.Status(err) != http.StatusPreconditionFailed {
		return err
	}
	// Another server might ignore a condition without quotes, so only one that has refused the right ETag gets it.
	found, readErr := f.Read(ctx)
	if readErr != nil {
		return readErr
	}
	if found.Version != version {
		return err
	}
	f.unquoted.Store(true)
	return call(&bare)
}

// ReadNote implements [cell.Notes].
func (f *File) ReadNote(ctx context.Context) ([]byte, error) {
	_, note, err := f.read(ctx, f.NoteKey)
	if isMissing(err) {
		return nil, nil
	}
	return note, shortError(err)
}

// WriteNote implements [cell.Notes].
func (f *File) WriteNote(ctx context.Context, note []byte) error {
	_, err := f.Bucket.put(ctx, f.putInput(f.NoteKey, note))
	return shortError(err)
}

// DeleteNote implements [cell.Notes].
func (f *File) DeleteNote(ctx context.Context) error {
	client, err := f.Bucket.Clients.S3(ctx)
	if err != nil {
		return err
	}
	_, err = client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &f.Bucket.Name, Key: &f.NoteKey})
	if isMissing(err) {
		return nil
	}
	return shortError(err)
}

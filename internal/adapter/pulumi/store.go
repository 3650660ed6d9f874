package pulumi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/internal/adapter/bucket"
)

// Place is where a backend keeps its files.
type Place struct {
	// Bucket is empty for a folder of this machine.
	Bucket string
	// Root is that folder, or the prefix of the bucket's keys.
	Root   string
	Access bucket.Access
}

// placeOf reads a backend's URL as Pulumi, run in dir, does. Its errors do not show the URL, which may hold a password.
func placeOf(backendURL, dir string) (p Place, err error) {
	switch scheme, rest, _ := strings.Cut(backendURL, "://"); scheme {
	case "file":
		p.Root, _, _ = strings.Cut(rest, "?")
		if below, ok := strings.CutPrefix(p.Root, "~"); ok {
			me, err := user.Current()
			if err != nil {
				return p, fmt.Errorf("finding the folder of file://~: %w", err)
			}
			p.Root = me.HomeDir + below
		}
		if !filepath.IsAbs(p.Root) {
			p.Root = filepath.Join(dir, p.Root)
		}
		p.Root = filepath.Clean(p.Root)
		return p, nil
	case "s3":
		return bucketOf(backendURL)
	case "":
		return p, errors.New("neither Pulumi.yaml nor a login that lockd can read names a backend; unless it is Pulumi Cloud, set PULUMI_BACKEND_URL")
	case "http", "https":
		return p, errors.New("the backend is Pulumi Cloud, which has leases of its own")
	default:
		return p, fmt.Errorf("lockd can look after the locks of file:// and s3:// backends only, and this one is %.12q", scheme)
	}
}

func bucketOf(backendURL string) (Place, error) {
	u, err := url.Parse(backendURL)
	if err != nil || u.Host == "" {
		return Place{}, errors.New("the backend's URL is not like s3://BUCKET/PREFIX")
	}
	query := u.Query()
	isOn := func(name string) bool {
		on, _ := strconv.ParseBool(query.Get(name)) // Pulumi refuses any other value
		return on
	}
	p := Place{Bucket: u.Host, Root: query.Get("prefix") + strings.TrimLeft(strings.TrimSuffix(u.Path, "/")+"/", "/"), Access: bucket.Access{
		Region: query.Get("region"), Profile: query.Get("profile"), Endpoint: query.Get("endpoint"), FIPS: isOn("fips"), DualStack: isOn("dualstack"),
		UsePathStyle: isOn("use_path_style") || isOn("s3ForcePathStyle") || isOn("hostname_immutable"), AssumeRole: &bucket.Role{ARN: query.Get("role")},
	}}
	if e := &p.Access.Endpoint; *e != "" && (isOn("disable_https") || (isOn("disableSSL") && !strings.Contains(*e, "://"))) {
		*e = "http://" + strings.TrimPrefix(strings.TrimPrefix(*e, "https://"), "http://")
	}
	return p, nil
}

// path is for a lease's name.
func (p Place) path() string {
	if p.Bucket == "" {
		return path.Join("file", p.Root)
	}
	return path.Join("s3", p.Bucket, p.Root)
}

// address shows a file to a person.
func (p Place) address(file string) string {
	if p.Bucket == "" {
		return filepath.Join(p.Root, file)
	}
	return "s3://" + p.Bucket + "/" + p.Root + file
}

// store is a backend's files, by their paths below its root.
type store interface {
	// list returns the files in a folder.
	list(ctx context.Context, dir string) ([]string, error)
	// open returns [fs.ErrNotExist] for a file that is not there.
	open(ctx context.Context, file string) (io.ReadCloser, error)
	// remove succeeds for a file that is not there.
	remove(ctx context.Context, file string) error
}

func (p Place) connect(ctx context.Context) (store, error) {
	if p.Bucket == "" {
		return folder(p.Root), nil
	}
	client, err := p.Access.Client(ctx)
	if err != nil {
		return nil, err
	}
	return objects{client, p.Bucket, p.Root}, nil
}

type folder string

// attributes ends the name of the file that Pulumi's storage library keeps beside each of its own.
const attributes = ".attrs"

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f folder) list(_ context.Context, dir string) (files []string, err error) {
	entries, err := os.ReadDir(filepath.Join(string(f), dir))
	for _, entry := range entries {
		if !entry.IsDir() && !strings.HasSuffix(entry.Name(), attributes) {
			files = append(files, path.Join(dir, entry.Name()))
		}
	}
	return files, unlessMissing(err)
}

func (f folder) open(_ context.Context, file string) (io.ReadCloser, error) {
	return os.Open(filepath.Join(string(f), file))
}

func (f folder) remove(_ context.Context, file string) error {
	path := filepath.Join(string(f), file)
	return cmp.Or(unlessMissing(os.Remove(path)), unlessMissing(os.Remove(path+attributes)))
}

type objects struct {
	client         *s3.Client
	bucket, prefix string
}

// list reads one page: any one file is enough to keep a run waiting.
func (o objects) list(ctx context.Context, dir string) (files []string, err error) {
	page, err := o.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &o.bucket, Prefix: new(o.prefix + dir + "/"), Delimiter: new("/")})
	if err != nil {
		return nil, err
	}
	for _, object := range page.Contents {
		files = append(files, strings.TrimPrefix(*object.Key, o.prefix))
	}
	return files, nil
}

func (o objects) open(ctx context.Context, file string) (io.ReadCloser, error) {
	object, err := o.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &o.bucket, Key: new(o.prefix + file)})
	if bucket.Status(err) == http.StatusNotFound {
		return nil, fs.ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return object.Body, nil
}

func (o objects) remove(ctx context.Context, file string) error {
	_, err := o.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &o.bucket, Key: new(o.prefix + file)})
	return err
}

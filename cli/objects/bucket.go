package objects

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// bodyAttempts is for a download that breaks off. The library retries all that comes before that.
const bodyAttempts = 3

// bucket is a Store under a prefix of an S3 bucket.
type bucket struct {
	client       *minio.Client
	name, prefix string
	timeout      time.Duration
}

// variable returns the first that is set. Secrets made from files often end in a newline.
func variable(names ...string) (value string) {
	for _, name := range names {
		value = cmp.Or(value, strings.TrimSpace(os.Getenv(name)))
	}
	return value
}

// openBucket takes all that it needs from the environment, so it asks no server but the store.
func openBucket(location string, timeout time.Duration) (Store, error) {
	name, prefix, _ := strings.Cut(location, "/")
	// Other tools take s3://KEY:SECRET@BUCKET, so a bad name is not shown.
	if err := s3utils.CheckValidBucketName(name); err != nil || strings.Contains(name, ":") && strings.Contains(prefix, "@") {
		return nil, errors.New("no valid bucket's name follows s3://: give s3://BUCKET/PREFIX, with the store's address in AWS_ENDPOINT_URL, " +
			"and credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	key, secret := variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")
	if key == "" || secret == "" {
		return nil, fmt.Errorf("s3://%s needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY", location)
	}
	endpoint, err := url.Parse(cmp.Or(variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("AWS_ENDPOINT_URL is no store's address: give https://HOST or http://HOST:PORT, with no path")
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(key, secret, variable("AWS_SESSION_TOKEN")),
		Region: cmp.Or(variable("AWS_REGION", "AWS_DEFAULT_REGION"), "us-east-1"), Secure: endpoint.Scheme == "https",
	})
	if err != nil {
		return nil, fmt.Errorf("AWS_ENDPOINT_URL: %w", err)
	}
	return &bucket{client: client, name: name, prefix: prefix, timeout: timeout}, nil
}

func (b *bucket) key(name string) string { return path.Join("/", b.prefix, name)[1:] }

func (b *bucket) Locate(name string) string { return "s3://" + path.Join(b.name, b.key(name)) }

func (b *bucket) call(ctx context.Context, verb, name string, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	err := request(ctx)
	switch code := minio.ToErrorResponse(err).Code; {
	case err == nil:
		return nil
	case code == minio.NoSuchKey:
		err = fs.ErrNotExist
	case code != "":
		err = fmt.Errorf("%s: %w", code, err)
	}
	return fmt.Errorf("%s %s at %s: %w", verb, b.Locate(name), b.client.EndpointURL().Host, err)
}

func (b *bucket) Put(ctx context.Context, name string, content []byte) error {
	return b.call(ctx, "write", name, func(ctx context.Context) error {
		_, err := b.client.PutObject(ctx, b.name, b.key(name), bytes.NewReader(content), int64(len(content)),
			minio.PutObjectOptions{SendContentMd5: true, DisableMultipart: true, DisableContentSha256: true})
		return err
	})
}

func (b *bucket) Get(ctx context.Context, name string, mostBytes int) (content []byte, err error) {
	err = b.call(ctx, "read", name, func(ctx context.Context) error {
		for attempt := 1; ; attempt++ {
			body, _, _, err := minio.Core{Client: b.client}.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
			if err != nil {
				return err
			}
			if content, err = readAtMost(body, mostBytes); err == nil || attempt == bodyAttempts {
				return err
			}
		}
	})
	return content, err
}

func (b *bucket) Size(ctx context.Context, name string) (size int, err error) {
	err = b.call(ctx, "look for", name, func(ctx context.Context) error {
		info, err := b.client.StatObject(ctx, b.name, b.key(name), minio.StatObjectOptions{})
		size = int(info.Size)
		return err
	})
	return size, err
}

// Holds goes by the size. The store checked the content's MD5 when it took it.
func (b *bucket) Holds(ctx context.Context, name string, content []byte) (bool, error) {
	size, err := b.Size(ctx, name)
	return err == nil && size == len(content), unlessAbsent(err)
}

func (b *bucket) List(ctx context.Context, folder string) (entries []Entry, err error) {
	prefix := strings.TrimPrefix(b.key(folder)+"/", "/")
	err = b.call(ctx, "list", folder, func(ctx context.Context) error {
		for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
			if object.Err != nil {
				return object.Err
			}
			if name, isFolder := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/"); name != "" {
				entries = append(entries, Entry{name, isFolder, int(object.Size), object.LastModified})
			}
		}
		return ctx.Err() // A listing that is cancelled just ends.
	})
	return entries, err
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	return unlessAbsent(b.call(ctx, "remove", name, func(ctx context.Context) error {
		return b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{})
	}))
}

// Sync has nothing to do: the store answers a call once it is durable.
func (b *bucket) Sync(string) error { return nil }

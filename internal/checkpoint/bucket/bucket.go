// Package bucket is a checkpoint.Bucket on S3.
package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/actord/actord/internal/checkpoint"
)

// IsURL tells what is meant for Open from a directory.
func IsURL(place string) bool { return strings.Contains(place, "://") }

type bucket struct {
	client       minio.Core
	identity     *credentials.Credentials
	name, prefix string
}

// Open takes a URL as package s3 describes it, and makes no request.
func Open(address string) (checkpoint.Bucket, error) {
	u, err := url.Parse(address)
	switch {
	case strings.Contains(address, "@"):
		return nil, errors.New("the URL has a user in it; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
	case err != nil || u.Scheme != "s3" || s3utils.CheckValidBucketName(u.Host) != nil || u.Port() != "":
		return nil, fmt.Errorf("%q is no URL of a bucket, such as s3://state/shop or s3://state/shop?endpoint=http://10.0.0.9:9000", address)
	}
	query := u.Query()
	for name := range query {
		if name != "endpoint" && name != "region" {
			return nil, fmt.Errorf("%q has the parameter %q; there are only endpoint and region", address, name)
		}
	}
	endpoint := cmp.Or(query.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com")
	server, err := url.Parse(endpoint)
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Host == "" || strings.Trim(server.Path, "/") != "" {
		return nil, fmt.Errorf("the endpoint %q is no URL of a server, such as http://10.0.0.9:9000", endpoint)
	}
	creds := credentials.New(new(identity))
	client, err := minio.NewCore(server.Host, &minio.Options{
		Creds: creds, Secure: server.Scheme == "https",
		Region:     cmp.Or(query.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
		MaxRetries: 1, // the caller tries again, and says meanwhile what is wrong
	})
	if err != nil {
		return nil, fmt.Errorf("the endpoint %q: %w", endpoint, err)
	}
	return &bucket{*client, creds, u.Host, strings.Trim(path.Clean("/"+u.Path), "/")}, nil
}

func (b *bucket) String() string         { return "s3://" + path.Join(b.name, b.prefix) }
func (b *bucket) key(name string) string { return path.Join(b.prefix, name) }

// explain takes all for an outage but what the server has understood, and refused.
func (b *bucket) explain(err error) error {
	switch answer := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case answer.Code == minio.NoSuchKey:
		return fs.ErrNotExist
	case answer.StatusCode == http.StatusPreconditionFailed:
		return fs.ErrExist
	case answer.StatusCode/100 == 4 && !mayPass(answer):
		b.identity.Expire() // so that the next request looks for credentials again
		return fmt.Errorf("%v refuses, with %s: %w", b, answer.Code, err)
	}
	return fmt.Errorf("%v %w: %s", b, checkpoint.ErrAway, err.Error())
}

// mayPass reports whether an answer in the 400s asks for another try. A conflict is that of two conditional writes, of which either may yet fail.
func mayPass(answer minio.ErrorResponse) bool {
	passing := []int{http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests}
	return slices.Contains(passing, answer.StatusCode) || answer.Code == "RequestTimeout"
}

// Claim keeps nobody out, since S3 has no locks.
func (*bucket) Claim(context.Context, string, bool) (func(), error) { return func() {}, nil }

func (b *bucket) List(ctx context.Context, dir string) (names []string, err error) {
	prefix := strings.TrimPrefix(b.key(dir)+"/", "/")
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, b.explain(object.Err)
		}
		if name := strings.Trim(strings.TrimPrefix(object.Key, prefix), "/"); name != "" {
			names = append(names, name)
		}
	}
	return names, b.explain(ctx.Err()) // a listing that is cut short says nothing of that
}

func (b *bucket) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	body, info, _, err := b.client.GetObject(ctx, b.name, b.key(name), minio.GetObjectOptions{})
	return body, info.Size, b.explain(err)
}

func (b *bucket) Put(ctx context.Context, name string, data []byte) error {
	return b.explain(b.put(ctx, name, data, minio.PutObjectOptions{}))
}

func (b *bucket) Create(ctx context.Context, name string, data []byte) error {
	options := minio.PutObjectOptions{DisableMultipart: true} // so that the condition goes with the write
	options.SetMatchETagExcept("*")
	err := b.put(ctx, name, data, options)
	answer := minio.ToErrorResponse(err)
	if answer.StatusCode == http.StatusNotImplemented || answer.Code == minio.NotImplemented || answer.Code == minio.InvalidArgument {
		return fmt.Errorf("%v refuses a conditional write, with %s: %w", b, answer.Code, errors.ErrUnsupported)
	}
	return b.explain(err)
}

func (b *bucket) put(ctx context.Context, name string, data []byte, options minio.PutObjectOptions) error {
	options.SendContentMd5, options.DisableContentSha256 = true, true
	_, err := b.client.Client.PutObject(ctx, b.name, b.key(name), bytes.NewReader(data), int64(len(data)), options)
	return err
}

func (b *bucket) Remove(ctx context.Context, name string) error {
	err := b.explain(b.client.RemoveObject(ctx, b.name, b.key(name), minio.RemoveObjectOptions{}))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

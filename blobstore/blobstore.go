// Package blobstore is a statelock.Store on Amazon S3, Google Cloud Storage or Azure Blob Storage.
// It is a module of its own, so that only those who use it depend on the clouds' SDKs.
//
// Each of the three lists every object whose upload has returned. A server that only speaks S3's protocol
// must do so too, and nothing may cache or replicate between the runners and the bucket.
package blobstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	_ "gocloud.dev/blob/azureblob" // for azblob://
	"gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob" // for s3://
	"gocloud.dev/gcp"
)

// gcsAttempts outlasts, with the SDK's pauses, GCS's limit of one write a second to a name.
const gcsAttempts = 6

// plainPath has no character that a driver would escape, each in its own way.
var plainPath = regexp.MustCompile(`^[A-Za-z0-9._=:@+/-]*$`)

// A Store is a bucket, or the part of one below a prefix. It is safe for concurrent use.
//
// An error matches [fs.ErrNotExist] only if the bucket exists and the object does not. No error quotes
// the URL, a credential, or the text of a server's reply.
type Store struct {
	bucket *blob.Bucket
	name   string // of the bucket
	prefix string // "", or it ends with a slash
}

// Open returns the store at s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or azblob://CONTAINER/PREFIX. The prefix
// may be left out. Open makes no request to the bucket, and nothing here creates one.
//
// The credentials are those that each cloud's SDK finds by default. The query takes the options of
// [gocloud.dev/blob/s3blob.URLOpener], such as region, endpoint and use_path_style, or of
// [gocloud.dev/blob/azureblob.URLOpener], such as storage_account.
func Open(ctx context.Context, address string) (*Store, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "s3" && parsed.Scheme != "gs" && parsed.Scheme != "azblob" {
		return nil, errors.New("blobstore: the URL is none of s3://BUCKET, gs://BUCKET and azblob://CONTAINER")
	}
	s := &Store{name: parsed.Host}
	if prefix := strings.Trim(parsed.Path, "/"); prefix != "" {
		s.prefix = prefix + "/"
	}
	switch query := parsed.Query(); {
	case parsed.User != nil:
		return nil, errors.New("blobstore: the URL has a user; give credentials in the cloud's own variables")
	case query.Has("prefix") || query.Has("key") || parsed.Fragment != "" || !isPlain(s.prefix+"name"):
		return nil, errors.New("blobstore: write the prefix as the URL's path, in letters, digits and ._=:@+/-")
	case parsed.Scheme == "gs" && len(query) > 0:
		return nil, errors.New("blobstore: a gs:// URL takes no options")
	}
	ctx = context.WithoutCancel(ctx) // credentials keep it, to renew their tokens
	if parsed.Scheme == "gs" {
		s.bucket, err = openGCS(ctx, s.name)
	} else {
		s.bucket, err = blob.OpenBucket(ctx, (&url.URL{Scheme: parsed.Scheme, Host: s.name, RawQuery: parsed.RawQuery}).String())
	}
	if err != nil { // which quotes the URL
		return nil, errors.New("blobstore: the bucket cannot be opened: check the URL's options and " + settingsOf[parsed.Scheme])
	}
	return s, nil
}

var settingsOf = map[string]string{
	"s3":     "the AWS profile",
	"gs":     "Google's application default credentials",
	"azblob": "AZURE_STORAGE_ACCOUNT with its credentials",
}

func isPlain(name string) bool { return plainPath.MatchString(name) && fs.ValidPath(name) }

// openGCS does not use gcsblob's opener, which without credentials prints to stdout and goes on.
func openGCS(ctx context.Context, name string) (*blob.Bucket, error) {
	client := gcp.NewAnonymousHTTPClient(gcp.DefaultTransport())
	if os.Getenv("STORAGE_EMULATOR_HOST") == "" {
		credentials, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return nil, err
		}
		if client, err = gcp.NewHTTPClient(gcp.DefaultTransport(), credentials.TokenSource); err != nil {
			return nil, err
		}
	}
	bucket, err := gcsblob.OpenBucket(ctx, client, name, nil)
	if sdk := new(storage.Client); err == nil && bucket.As(&sdk) {
		// By default it repeats no write that lacks a precondition, so each 429 would fail a Put.
		sdk.SetRetry(storage.WithPolicy(storage.RetryAlways), storage.WithMaxAttempts(gcsAttempts))
	}
	return bucket, err
}

// Close releases the store's resources.
func (s *Store) Close() error { return s.bucket.Close() }

// Put creates or replaces an object. A reader sees the old content or the new.
func (s *Store) Put(ctx context.Context, name string, data []byte) error {
	return s.onObject(ctx, "put", name, func(key string) error {
		opts := &blob.WriterOptions{ContentType: "application/octet-stream", CacheControl: "no-store"}
		return s.bucket.WriteAll(ctx, key, data, opts)
	})
}

// Get returns an object's content.
func (s *Store) Get(ctx context.Context, name string) (data []byte, err error) {
	err = s.onObject(ctx, "get", name, func(key string) error {
		data, err = s.bucket.ReadAll(ctx, key)
		return s.markAbsent(ctx, key, err)
	})
	return data, err
}

// Delete removes an object, which may be absent.
func (s *Store) Delete(ctx context.Context, name string) error {
	return s.onObject(ctx, "delete", name, func(key string) error {
		var err error
		if sdk := new(s3.Client); s.bucket.As(&sdk) {
			// The driver sends a HEAD first, whose 404 does not say whether the bucket is missing.
			_, err = sdk.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.name, Key: &key})
		} else {
			err = s.bucket.Delete(ctx, key)
		}
		if err = s.markAbsent(ctx, key, err); errors.Is(err, errAbsent) {
			return nil
		}
		return err
	})
}

// List returns all names that begin with prefix, at any depth.
func (s *Store) List(ctx context.Context, prefix string) (names []string, err error) {
	for objects := s.bucket.List(&blob.ListOptions{Prefix: s.prefix + prefix}); ; {
		object, err := objects.Next(ctx)
		switch {
		case err == io.EOF: //nolint:errorlint // wrapped, it is a connection that broke, and not the listing's end
			return names, nil
		case err != nil:
			return nil, failure(ctx, "list", prefix, err)
		case !strings.HasSuffix(object.Key, "/"): // a folder, as consoles make them
			names = append(names, strings.TrimPrefix(object.Key, s.prefix))
		}
	}
}

func (s *Store) onObject(ctx context.Context, operation, name string, request func(key string) error) error {
	if !isPlain(name) {
		return fmt.Errorf("blobstore: %.100q is no name of an object", name)
	}
	return failure(ctx, operation, name, request(s.prefix+name))
}

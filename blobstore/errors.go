package blobstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"

	"cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"gocloud.dev/blob"
	"google.golang.org/api/googleapi"
)

// errAbsent is apart from fs.ErrNotExist, which an SDK's error matches when a credentials file is missing.
var errAbsent = errors.New("absent")

// markAbsent returns errAbsent if err proves that the bucket is there and the object is not. The drivers'
// own NotFound does not: it also covers a missing bucket, GCS's 403 and Azure's unknown host.
func (s *Store) markAbsent(ctx context.Context, key string, err error) error {
	if _, code := replyOf(err); code == "NoSuchKey" || code == "BlobNotFound" {
		return errAbsent
	}
	if !errors.Is(err, storage.ErrObjectNotExist) {
		return err
	}
	// GCS's SDK says that of every 404. A listing tells, and needs no right to the bucket's metadata.
	if _, _, err := s.bucket.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: key}); err != nil {
		return err
	}
	return errAbsent
}

// replyOf returns the HTTP status in an SDK's error, or 0, and the service's name for that error, if it has one.
func replyOf(err error) (status int, code string) {
	var (
		ofS3     *smithyhttp.ResponseError
		codeOfS3 smithy.APIError
		ofAzure  *azcore.ResponseError
		ofGCS    *googleapi.Error
	)
	switch {
	case errors.As(err, &ofS3) && errors.As(err, &codeOfS3):
		return ofS3.HTTPStatusCode(), codeOfS3.ErrorCode()
	case errors.As(err, &ofAzure):
		return ofAzure.StatusCode, ofAzure.ErrorCode
	case errors.As(err, &ofGCS):
		return ofGCS.Code, ""
	}
	return 0, ""
}

// failure neither quotes nor wraps an SDK's error: that can hold a signed URL, a SAS token or a key's ID.
func failure(ctx context.Context, operation, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errAbsent):
		err = fs.ErrNotExist
	case ctx.Err() != nil:
		err = ctx.Err()
	default:
		err = errors.New(describe(err))
	}
	return fmt.Errorf("blobstore: %s %q: %w", operation, name, err)
}

func describe(err error) string {
	status, code := replyOf(err)
	reply := strings.TrimSpace(fmt.Sprintf("%d %s %.60s", status, http.StatusText(status), code))
	var (
		ofDNS     *net.DNSError
		ofNetwork *net.OpError
	)
	switch {
	case status == http.StatusNotFound || errors.Is(err, storage.ErrBucketNotExist):
		return "the bucket does not exist: create it, or correct the URL"
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return reply + ": check the credentials, and that they may put, get, list and delete"
	case status == http.StatusMovedPermanently:
		return reply + ": check the region"
	case status != 0:
		return reply
	case errors.As(err, &ofDNS):
		return "a server's name cannot be resolved: " + ofDNS.Err
	case errors.As(err, &ofNetwork):
		return "a server cannot be reached: " + ofNetwork.Err.Error()
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "a server's certificate is not trusted"
	case errors.As(err, new(*url.Error)):
		return "a request got no answer: check the network and the credentials"
	}
	return "the request failed: check the credentials, and for S3 that a region is set"
}

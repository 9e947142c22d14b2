package main

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"
)

var errChanged = errors.New("the lock has changed hands, and is left alone")

// s3 stands in for the AWS SDK, in which the delete is DeleteObject with IfMatch.
type s3 struct{ endpoint, region, keyID, secret, token string }

func fromEnvironment() s3 {
	region := cmp.Or(os.Getenv("AWS_REGION"), "us-east-1")
	return s3{
		endpoint: cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), "https://s3."+region+".amazonaws.com"), region: region,
		keyID: os.Getenv("AWS_ACCESS_KEY_ID"), secret: os.Getenv("AWS_SECRET_ACCESS_KEY"), token: os.Getenv("AWS_SESSION_TOKEN"),
	}
}

// do sends a request with no body for the object BUCKET/KEY.
func (s s3) do(ctx context.Context, method, object, ifMatch string) (body []byte, etag string, err error) {
	path := strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(object))
	req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(s.endpoint, "/")+"/"+path, nil)
	if err != nil {
		return nil, "", err
	}
	if ifMatch != "" {
		req.Header.Set("If-Match", ifMatch)
	}
	s.sign(req)
	reply, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		return nil, "", err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusPreconditionFailed {
		return nil, "", errChanged
	} else if reply.StatusCode >= http.StatusMultipleChoices {
		return nil, "", fmt.Errorf("S3 answered a %s with %s", method, reply.Status)
	}
	body, err = io.ReadAll(io.LimitReader(reply.Body, 1<<20))
	return body, reply.Header.Get("ETag"), err
}

// sign adds AWS Signature Version 4.
func (s s3) sign(req *http.Request) {
	now, payload := time.Now().UTC().Format("20060102T150405Z"), fmt.Sprintf("%x", sha256.Sum256(nil))
	req.Header.Set("Host", req.Host)
	req.Header.Set("X-Amz-Date", now)
	req.Header.Set("X-Amz-Content-Sha256", payload)
	if s.token != "" {
		req.Header.Set("X-Amz-Security-Token", s.token)
	}
	names, headers := slices.Sorted(maps.Keys(req.Header)), ""
	for _, name := range names {
		headers += strings.ToLower(name) + ":" + req.Header.Get(name) + "\n"
	}
	signed, scope := strings.ToLower(strings.Join(names, ";")), now[:8]+"/"+s.region+"/s3/aws4_request"
	request := sha256.Sum256([]byte(strings.Join([]string{req.Method, req.URL.EscapedPath(), "", headers, signed, payload}, "\n")))
	key := []byte("AWS4" + s.secret)
	for _, text := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", now, scope, request)) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	req.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x", s.keyID, scope, signed, key))
}

package s3test

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"
)

// Do sends one request for the object at key, which is escaped already, and
// returns the reply's body and ETag. A 404 matches [fs.ErrNotExist].
func (s *Server) Do(method, key string, body []byte) (reply []byte, etag string, err error) {
	req, err := http.NewRequest(method, s.URL+"/"+Bucket+"/"+key, bytes.NewReader(body))
	if err != nil {
		return nil, "", err
	}
	req.Close = true // an idle connection would look like a leaked goroutine
	sign(req)
	response, err := (&http.Transport{}).RoundTrip(req)
	if err != nil {
		return nil, "", err
	}
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusNotFound:
		err = fs.ErrNotExist
	case response.StatusCode >= http.StatusMultipleChoices:
		err = fmt.Errorf("%s %s: %s: %s", method, key, response.Status, reply)
	}
	return reply, response.Header.Get("ETag"), err
}

// Holder returns the ID of the lock on the state at key, or "" if it has none.
func (s *Server) Holder(key string) (string, error) {
	body, _, err := s.Do(http.MethodGet, key+".tflock", nil)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	var lock struct{ ID string }
	if err == nil {
		err = json.Unmarshal(body, &lock)
	}
	return lock.ID, err
}

// sign adds AWS Signature Version 4 to a request that has no query.
func sign(req *http.Request) {
	const payload, signed = "UNSIGNED-PAYLOAD", "host;x-amz-date"
	now := time.Now().UTC().Format("20060102T150405Z")
	scope := []string{now[:8], Region, "s3", "aws4_request"}
	request := sha256.Sum256(fmt.Appendf(nil, "%s\n%s\n\nhost:%s\nx-amz-date:%s\n\n%s\n%s", req.Method, req.URL.EscapedPath(), req.Host, now, signed, payload))
	signature := []byte("AWS4" + SecretKey)
	for _, text := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", now, strings.Join(scope, "/"), request)) {
		mac := hmac.New(sha256.New, signature)
		mac.Write([]byte(text))
		signature = mac.Sum(nil)
	}
	req.Header.Set("X-Amz-Date", now)
	req.Header.Set("X-Amz-Content-Sha256", payload)
	req.Header.Set("Authorization", fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%x",
		AccessKey, strings.Join(scope, "/"), signed, signature))
}

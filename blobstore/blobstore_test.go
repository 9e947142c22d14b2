package blobstore_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/blobstore"
)

const secret = "hush-hush-hush"

// openAt opens a store whose client has static keys, and reaches nothing but the server at host.
func openAt(t *testing.T, scheme, host, path string) *blobstore.Store {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": "", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_EC2_METADATA_DISABLED": "true",
		"STORAGE_EMULATOR_HOST": host,
		"AZURE_STORAGE_ACCOUNT": "tester", "AZURE_STORAGE_KEY": base64.StdEncoding.EncodeToString([]byte(secret)),
		"AZURE_STORAGE_SAS_TOKEN": "sig=" + secret,
	} {
		t.Setenv(name, value)
	}
	options := map[string]string{
		"s3":     "?region=us-east-1&use_path_style=true&endpoint=http://" + host,
		"azblob": "?protocol=http&localemu=true&domain=" + host,
	}
	store, err := blobstore.Open(t.Context(), scheme+"://"+path+options[scheme])
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func serve(t *testing.T, handler http.HandlerFunc) (host string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// refusing answers every request with one error, which has a secret in its text.
func refusing(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("x-ms-error-code", code)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, secret)
	}
}

func requireAllFail(t *testing.T, store *blobstore.Store, text string) {
	t.Helper()
	_, getErr := store.Get(t.Context(), "a")
	_, listErr := store.List(t.Context(), "")
	for _, err := range []error{getErr, listErr, store.Put(t.Context(), "a", []byte("a")), store.Delete(t.Context(), "a")} {
		require.ErrorContains(t, err, text)
		require.NotErrorIs(t, err, fs.ErrNotExist)
		require.NotContains(t, err.Error(), secret)
	}
}

func TestARefusalIsNoAbsentObject(t *testing.T) {
	for scheme, noBucket := range map[string]string{"s3": "NoSuchBucket", "gs": "", "azblob": "ContainerNotFound"} {
		t.Run(scheme, func(t *testing.T) {
			requireAllFail(t, openAt(t, scheme, serve(t, refusing(404, noBucket)), "bucket"), "the bucket does not exist")
			requireAllFail(t, openAt(t, scheme, serve(t, refusing(403, "AccessDenied")), "bucket"), "403 Forbidden")
		})
	}
}

func TestAnAbsentObject(t *testing.T) {
	for scheme, code := range map[string]string{"s3": "NoSuchKey", "azblob": "BlobNotFound"} {
		store := openAt(t, scheme, serve(t, refusing(404, code)), "bucket")
		_, err := store.Get(t.Context(), "a")
		require.ErrorIs(t, err, fs.ErrNotExist, scheme)
		require.NoError(t, store.Delete(t.Context(), "a"), scheme)
	}
}

func TestAThrottledPutOnGCSIsRepeated(t *testing.T) {
	var requests atomic.Int32
	host := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			refusing(http.StatusTooManyRequests, "")(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, `{"name":"a","crc32c":"AAAAAA=="}`)
	})
	require.NoError(t, openAt(t, "gs", host, "bucket").Put(t.Context(), "a", nil))
	require.EqualValues(t, 2, requests.Load())
}

func TestABadURLIsNotQuoted(t *testing.T) {
	for _, address := range []string{
		"X", "ftp://X", "s3:///X", "s3://key:X@bucket", "s3://bucket/a/../X", "s3://bucket?prefix=X", "s3://bucket?token=X",
		"gs://bucket?token=X", "azblob://bucket?sig=X", "s3://bucket/%X",
	} {
		_, err := blobstore.Open(t.Context(), strings.ReplaceAll(address, "X", secret))
		require.Error(t, err, address)
		require.NotContains(t, err.Error(), secret)
	}
}

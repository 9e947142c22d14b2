package examplestest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestS3Unlock(t *testing.T) {
	t.Parallel()
	const key, object = "a b/state", "a%20b/state.tflock"
	minio, program := s3test.ForTest(t), gobuild.ForTest(t, "examples/s3-unlock")
	lock := func(id string) {
		_, _, err := minio.Do(http.MethodPut, object, fmt.Appendf(nil, `{"ID":%q,"Path":"%s/%s","Operation":"OperationTypePlan"}`, id, s3test.Bucket, key))
		assert.NoError(t, err)
	}
	holder := func() string {
		id, err := minio.Holder(strings.TrimSuffix(object, ".tflock"))
		require.NoError(t, err)
		return id
	}

	// The proxy lets the lock change hands just before a delete, and gives this
	// MinIO the conditional delete that Amazon S3 has.
	var race, conditions atomic.Bool
	target, _ := url.Parse(minio.URL)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport = &http.Transport{DisableKeepAlives: true}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodDelete && strings.HasSuffix(req.URL.Path, ".tflock") && race.Swap(false) {
			lock("live")
		}
		if want := req.Header.Get("If-Match"); req.Method == http.MethodDelete && want != "" && conditions.Load() {
			if _, etag, _ := minio.Do(http.MethodGet, strings.TrimPrefix(req.URL.EscapedPath(), "/"+s3test.Bucket+"/"), nil); etag != want {
				w.WriteHeader(http.StatusPreconditionFailed)
				return
			}
		}
		forward.ServeHTTP(w, req)
	}))
	defer proxy.Close()

	rig, dir := tfrig.ForTest(t, testkit.Terraform, nil), t.TempDir()
	rig.Env = append(append(rig.Env, s3test.Env()...), "AWS_ENDPOINT_URL_S3="+proxy.URL)
	require.NoError(t, tfrig.WriteRoot(dir, s3test.HCL(proxy.URL, key)))
	_, err := rig.Run(dir, "init")
	require.NoError(t, err)
	plan := func(code int) string {
		cmd := rig.Program(dir, program, "-data", t.TempDir(), "-force-unlock", "yes", "-lock-id", "dead", rig.Tool, "plan")
		return console.Start(t, cmd).Exits(code)
	}

	lock("dead")
	race.Store(true)
	_, err = rig.Run(dir, "force-unlock", "-force", "dead")
	require.NoError(t, err)
	require.Empty(t, holder(), "the tool's own force-unlock deletes the live lock")

	lock("dead")
	require.Contains(t, plan(1), "the server ignores If-Match")
	require.Equal(t, "dead", holder())

	conditions.Store(true)
	race.Store(true)
	require.Contains(t, plan(1), "changed hands")
	require.Equal(t, "live", holder())

	lock("dead")
	require.Contains(t, plan(0), `released lock "dead"`)
}

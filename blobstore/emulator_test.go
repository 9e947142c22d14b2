package blobstore_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	minio   = flag.String("minio", "", "the `program` for TestS3")
	fakeGCS = flag.String("fake-gcs-server", "", "the `program` for TestGCS")
)

// emulate runs a server that makes a bucket of each folder in "data", until ready is a page of it.
func emulate(t *testing.T, program, ready string, args func(host, port string) []string) (address string) {
	if program == "" {
		t.Skip(`"make test-blobstore" runs it`)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address = listener.Addr().String()
	host, port, _ := net.SplitHostPort(address)
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "data", "bucket"), 0o700))
	require.NoError(t, listener.Close())

	// timeout ends it even if the test is killed.
	cmd := exec.CommandContext(t.Context(), "timeout", append([]string{"300", program}, args(host, port)...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "MINIO_ROOT_USER=tester", "MINIO_ROOT_PASSWORD=" + secret,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off",
	}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // it was interrupted
	require.Eventually(t, func() bool {
		reply, err := http.Get("http://" + address + ready)
		return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
	}, time.Minute, 50*time.Millisecond)
	return address
}

func TestS3(t *testing.T) {
	testStore(t, "s3", emulate(t, *minio, "/minio/health/cluster", func(host, port string) []string {
		return []string{"server", "--quiet", "--address", host + ":" + port, "data"}
	}))
}

func TestGCS(t *testing.T) {
	testStore(t, "gs", emulate(t, *fakeGCS, "/storage/v1/b/bucket", func(host, port string) []string {
		return []string{"-scheme", "http", "-host", host, "-port", port, "-public-host", host + ":" + port,
			"-external-url", "http://" + host + ":" + port, "-backend", "memory", "-data", "data"}
	}))
}

func testStore(t *testing.T, scheme, host string) {
	ctx, store := t.Context(), openAt(t, scheme, host, "bucket/team/")
	list := func(prefix string) []string {
		names, err := store.List(ctx, prefix)
		require.NoError(t, err)
		return names
	}
	require.NoError(t, openAt(t, scheme, host, "bucket/teammate").Put(ctx, "a/b", nil))
	require.Empty(t, list(""), "that is another prefix")

	const severalParts = 20 << 20
	for _, data := range [][]byte{[]byte("first"), {}, bytes.Repeat([]byte{0xff}, severalParts), []byte("last")} {
		require.NoError(t, store.Put(ctx, "a/b/c.json", data))
		got, err := store.Get(ctx, "a/b/c.json")
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, got), "%d bytes", len(data))
	}
	require.Equal(t, []string{"a/b/c.json"}, list("a/b/c"))
	require.Equal(t, []string{"a/b/c.json"}, list("a"))
	for range 2 {
		require.NoError(t, store.Delete(ctx, "a/b/c.json"))
	}
	_, err := store.Get(ctx, "a/b/c.json")
	require.ErrorIs(t, err, fs.ErrNotExist)

	const writers, each = 10, 105 // a page has 1,000
	var writing sync.WaitGroup
	for writer := range writers {
		writing.Go(func() {
			for i := range each {
				assert.NoError(t, store.Put(ctx, fmt.Sprintf("many/%d/%d", writer, i), nil))
			}
		})
	}
	writing.Wait()
	require.Len(t, list("many/"), writers*each)

	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, store.Put(cancelled, "late", nil), context.Canceled)
	requireAllFail(t, openAt(t, scheme, host, "no-such-bucket"), "the bucket does not exist")
}

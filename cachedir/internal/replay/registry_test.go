package replay

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/tf"
)

func TestChecksumsThroughDiscovery(t *testing.T) {
	mux := http.NewServeMux()
	for path, body := range map[string]string{
		"/.well-known/terraform.json":        `{"login.v1":{},"providers.v1":"/p/"}`,
		"/p/ns/a/1.0.0/download/linux/amd64": `{"shasum":"02","shasums_url":"/sums"}`,
		"/p/ns/a/2.0.0/download/linux/amd64": `{"shasum":"03","shasums_url":"/sums"}`,
		"/sums":                              "02  a_linux.zip\r\n01  a_darwin.zip\n",
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
	}
	server, home := httptest.NewTLSServer(mux), t.TempDir()
	defer server.Close()
	cert := filepath.Join(home, "cert.pem")
	require.NoError(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	inv, err := tf.Parse(home, []string{"init"}, []string{"HOME=" + home, "SSL_CERT_FILE=" + cert, "SSL_CERT_DIR=" + home})
	require.NoError(t, err)

	var releases []store.Release
	for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
		releases = append(releases, store.Release{Address: server.Listener.Addr().String() + "/ns/a", Version: version, Platform: "linux_amd64"})
	}
	hashes, errs := NewRegistry(workspace.ReadCLIConfig(inv).Routes, nil).Checksums(t.Context(), releases)
	require.Equal(t, []error{nil, ErrWithdrawn, ErrWithdrawn}, errs)
	require.Equal(t, []string{"zh:01", "zh:02"}, hashes[0])
}

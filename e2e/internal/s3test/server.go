// Package s3test runs a real MinIO on loopback, for the s3 backend with
// use_lockfile.
package s3test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/daemon"
	"github.com/procsafe/procsafe/internal/testkit"
)

// What every Server has.
const (
	Bucket    = "tfstate"
	Region    = "us-east-1"
	AccessKey = "tester"
	SecretKey = "tester-secret"
)

// A Server is one MinIO with one bucket.
type Server struct {
	URL string

	daemons *daemon.Group
}

// Start runs the program minio until Close.
func Start(minio string) (*Server, error) {
	ports, err := daemon.FreePorts(1)
	if err != nil {
		return nil, err
	}
	daemons, err := daemon.NewGroup("s3test")
	if err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + ports[0]
	s := &Server{URL: "http://" + address, daemons: daemons}
	cmd := exec.Command(minio, "server", "--quiet", "--address", address, "data")
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + daemons.Dir,
		"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off",
	}
	if err = daemons.Start(cmd); err == nil {
		err = daemons.Await(s.createBucket)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("starting MinIO: %w", err)
	}
	return s, nil
}

// ForTest is [Start] for a test, whose end closes the server.
func ForTest(t testing.TB) *Server {
	t.Helper()
	s, err := Start(testkit.MinIO.Path(t))
	require.NoError(t, err)
	t.Cleanup(s.Close)
	return s
}

// Close stops the server and deletes its data.
func (s *Server) Close() { s.daemons.Close() }

func (s *Server) createBucket() error {
	_, _, err := s.Do(http.MethodPut, "", nil)
	return err
}

// Env has the credentials, for a tool whose environment comes from tfrig. That keeps it from looking for others.
func Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_REGION=" + Region}
}

// HCL returns a whole terraform block for the state at key. endpoint is a
// Server's URL, or that of a proxy before it. The tool also needs [Env].
func HCL(endpoint, key string) string {
	return "terraform {\n  backend \"s3\" {\n" + Settings(endpoint, key) + "  }\n}\n"
}

// Settings is the inside of [HCL]'s backend block, and so a file for -backend-config.
func Settings(endpoint, key string) string {
	return fmt.Sprintf(`    bucket       = %q
    key          = %q
    region       = %q
    endpoints    = { s3 = %q }
    use_lockfile = true

    use_path_style              = true
    skip_credentials_validation = true
    skip_metadata_api_check     = true
    skip_region_validation      = true
    skip_requesting_account_id  = true
`, Bucket, key, Region, endpoint)
}

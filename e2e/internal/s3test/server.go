// Package s3test runs a real MinIO on loopback, for the s3 backend with
// use_lockfile.
package s3test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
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

	dir     string
	process *execx.Process
}

// Start runs the program minio until Close.
func Start(minio string) (*Server, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + address}
	if s.dir, err = os.MkdirTemp("", "s3test"); err != nil {
		return nil, err
	}
	log := execx.NewCapture(8 << 10)
	cmd := exec.Command(minio, "server", "--quiet", "--address", address, "data")
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off",
	}
	// The watchdog ends it if the test is killed.
	if s.process, err = execx.Start(context.Background(), cmd, execx.Options{Watchdog: true, Grace: time.Second}); err == nil {
		err = s.createBucket()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("starting MinIO: %w\n%s", err, log)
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
func (s *Server) Close() {
	if s.process != nil {
		s.process.Kill()
		_, _ = s.process.Wait() // it was killed
	}
	_ = os.RemoveAll(s.dir)
}

// createBucket polls, since the server announces nothing.
func (s *Server) createBucket() error {
	deadline := time.After(testkit.Patience)
	for {
		_, _, err := s.Do(http.MethodPut, "", nil)
		if err == nil {
			return nil
		}
		select {
		case <-s.process.Done():
			return errors.New("it has ended")
		case <-deadline:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// Env gives a tool the credentials, and keeps it from looking for others.
func Env() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey, "AWS_SESSION_TOKEN=", "AWS_PROFILE=",
		"AWS_REGION=" + Region, "AWS_EC2_METADATA_DISABLED=true",
	}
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

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

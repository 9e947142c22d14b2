package commandtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	fleetRoots = flag.Int("roots", 4, "root modules in TestFleet")
	seed       = flag.Uint64("seed", 1, "for the moments of kills")
)

// Each way of installing serves half of the roots.
func install(t *testing.T) []string {
	_, _, env := gobuild.Publish(t)
	fromGit, fromZip := t.TempDir(), t.TempDir()
	const command = gobuild.Module + "/cmd/procsafe@"
	gobuild.Run(t, fromGit, append(env, "GOBIN="+fromGit), "go", "install", command+"main")
	// That has left the module's zip in a cache, which can serve as a proxy.
	built := gobuild.Run(t, fromGit, env, "go", "env", "GOMODCACHE") + "/cache/download"
	version := strings.Fields(gobuild.Run(t, fromGit, nil, fromGit+"/procsafe", "version"))[1]
	gobuild.Run(t, fromZip, append(env, "GOBIN="+fromZip, "GOPRIVATE=", "GONOPROXY=", "GOPROXY=file://"+built, "GOMODCACHE="+t.TempDir()), "go", "install", command+version)
	return []string{fromGit + "/procsafe", fromZip + "/procsafe"}
}

// TestFleet takes roots on MinIO through init, plan and apply, and kills runs.
func TestFleet(t *testing.T) {
	testkit.SkipInSample(t)
	t.Parallel()
	programs, minio := install(t), s3test.ForTest(t)
	s := siteWith(t, testkit.Terraform, programs[0])
	s.rig.Env = append(append(s.rig.Env, s3test.Env()...), "PROCSAFE_FORCE_UNLOCK=auto", "PROCSAFE_ALLOW_RACY=1")
	var kills, released, persons atomic.Int32
	var running sync.WaitGroup
	slots := make(chan struct{}, 8)
	for n := range *fleetRoots {
		dir, key, random := t.TempDir(), fmt.Sprint("root", n), rand.New(rand.NewPCG(*seed, uint64(n)))
		require.NoError(t, tfrig.WriteRoot(dir, s3test.HCL(minio.URL, key), tfrig.Uses(provider)))
		stand := programs[n%2] + " terraform "
		step := func(line string) (string, error) {
			out, err := s.sh(dir, line).CombinedOutput()
			released.Add(int32(strings.Count(string(out), "released state lock")))
			return string(out), err
		}
		// Half of the kills wait for the state lock, and the others come at any time.
		kill := func(line string) {
			cmd, ended := s.sh(dir, "exec "+line), make(chan struct{})
			marker := fmt.Sprint("FLEET_RUN=", dir)
			cmd.Env = append(cmd.Env, marker)
			assert.NoError(t, cmd.Start())
			go func() { _ = cmd.Wait(); close(ended) }()
			deadline, whenLocked := time.Now().Add(time.Duration(random.Int64N(int64(1500*time.Millisecond)))), random.IntN(2) == 0
			for {
				select {
				case <-ended:
					return
				case <-time.After(10 * time.Millisecond):
				}
				if holder, _ := minio.Holder(key); whenLocked && holder != "" || !whenLocked && time.Now().After(deadline) {
					testkit.KillMarked(marker)
					kills.Add(1)
					<-ended
					return
				}
			}
		}
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			for _, args := range []string{"init -input=false", "plan -input=false", "apply -auto-approve"} {
				kill(stand + args)
				out, err := step(stand + args)
				if err != nil && assert.Regexp(t, "an apply that did not finish|was not seen to get the lock", out) {
					persons.Add(1)
					out, err = step(lastLine(out) + " && " + stand + args)
				}
				assert.NoError(t, err, out)
			}
			out, err := step(stand + "plan -detailed-exitcode")
			assert.NoError(t, err, out)
		})
	}
	running.Wait()
	require.Positive(t, kills.Load())
	require.Contains(t, s.run("/", "procsafe status", 0), "No lock is in the way")
	t.Logf("%d roots, %d kills; %d locks released unasked, %d by the printed command; %d provider downloads",
		*fleetRoots, kills.Load(), released.Load(), persons.Load(), s.reg.Downloads())
}

package commandtest

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/user"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const auto = "PROCSAFE_ALLOW_RACY=1 PROCSAFE_FORCE_UNLOCK=auto "

// The holder has our user@host, cannot be seen, and takes the lock just before the waiter asks.
func TestARunThatWaitedIsNoEvidence(t *testing.T) {
	account, err := user.Current()
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	eachTool(t, func(s *site) {
		dir := s.root()
		for _, kills := range []bool{false, true} {
			s.backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Lock, Times: 1, Before: func(context.Context) {
				s.backend.SetHolder("prod", httpbackend.LockInfo{ID: "live", Operation: "OperationTypePlan", Who: account.Username + "@" + host, Created: time.Now()})
			}})
			waiter := console.Start(s.T, s.sh(dir, "exec TF plan -lock-timeout=1m"))
			if waiter.Await("Acquiring state lock"); kills {
				waiter.KillTree()
			} else {
				waiter.Signal(os.Interrupt)
				waiter.Ends()
			}
			s.refusal(dir, auto+"TF plan")
			require.Equal(s, "live", s.holder())
		}
	})
}

func TestADeadLockGoesWhateverTheCommand(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.rootWithOneApplied()
		s.run(dir, "rm b.tf && TF state pull >pulled", 0)
		// The test's patience is far shorter than that timeout.
		for _, line := range []string{"TF plan -lock-timeout=1h", "TF state push - <pulled"} {
			id := s.killPlan(dir, func() {})
			s.run(dir, "TF -help plan; TF plan -version", 0)
			require.Contains(s, s.run(dir, auto+line, 0), "released state lock "+id)
		}
	})
}

func TestAForceUnlockIsAudited(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	dir := s.root()
	var id string
	s.killPlan(dir, func() {
		id = s.holder()
		require.Contains(t, s.run(dir, "TF force-unlock -force "+id, 0), "is still running")
	})
	require.Regexp(t, "released.*"+id+".*by hand", s.run(dir, "procsafe audit", 0))
}

func TestTheOfferedUnlockHasTheRunsVariables(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	dir := t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, `variable "url" {}
terraform {
  backend "http" {
    address        = var.url
    lock_address   = var.url
    unlock_address = var.url
  }
}`))
	s.run(dir, fmt.Sprintf(`echo 'url = %q' >"it's.tfvars" && TF init -var-file="it's.tfvars"`, s.backend.URL("prod")), 0)
	s.backend.SetHolder("prod", httpbackend.LockInfo{ID: "x", Who: "a@b", Created: time.Now()})
	s.run("/", lastLine(s.refusal(dir, `TF plan -var-file="it's.tfvars"`)), 0)
	require.Empty(t, s.holder())
}

func TestAWorkspacesStateGoesToThatWorkspace(t *testing.T) {
	server := s3test.ForTest(t)
	eachTool(t, func(s *site) {
		s.rig.Env = append(s.rig.Env, s3test.Env()...)
		dir := s.TempDir()
		proxy, refuse := refusingWrites(s.T, server.URL)
		require.NoError(s, tfrig.WriteRoot(dir, s3test.HCL(proxy, s.tool), `resource "terraform_data" "db" {}`))
		s.run(dir, "TF init && TF workspace new prod && TF workspace select default", 0)
		refuse.Store(true)
		s.refusal(dir, "TF_WORKSPACE=prod TF apply -auto-approve")
		refuse.Store(false)
		s.run(dir, "TF plan", 0)
		require.Contains(s, s.refusal(dir, "TF state push errored.tfstate"), "workspace prod")
		s.run(dir, lastLine(s.run("/", "procsafe status", 0))+" -push", 0)
		s.run(dir, "TF_WORKSPACE=prod TF plan -detailed-exitcode", 0)
		s.run(dir, "TF plan -detailed-exitcode", 2)
	})
}

// refusingWrites returns the address of a proxy that, on request, answers 403 to the write of a state.
func refusingWrites(t *testing.T, server string) (string, *atomic.Bool) {
	to, err := url.Parse(server)
	require.NoError(t, err)
	var refuse atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(to)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refuse.Load() && r.Method == http.MethodPut && !strings.HasSuffix(r.URL.Path, ".tflock") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL, &refuse
}

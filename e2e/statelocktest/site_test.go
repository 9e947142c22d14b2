// Package statelocktest runs statelock against real terraform and tofu, an http
// backend with faults, and a real Kubernetes API server.
package statelocktest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/kube"
)

const stateKey = "state"

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Helpers{"runner": runner, "bound-runner": boundRunner})
}

// runner is a process that guards one command: JOURNAL TOOL ARG...
func runner(args []string) int { return runUnder(statelock.Options{}, args) }

func runUnder(opts statelock.Options, args []string) int {
	guard, err := statelock.Open(args[0], opts)
	if err == nil {
		_, err = guard.Run(context.Background(), stateKey, func() *exec.Cmd {
			cmd := exec.Command(args[1], args[2:]...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
			return cmd
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// The tool asks for a missing variable while it holds the lock, which stops a
// run at a known point on any backend. The end of its input ends it.
const config = `variable "answer" {}
resource "terraform_data" "a" { input = var.answer }
`

var (
	askingPlan = []string{"plan"}
	plan       = []string{"plan", "-input=false", "-var=answer=1"}
	apply      = []string{"apply", "-input=false", "-var=answer=1", "-auto-approve"}

	auto = statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true}
	// reckless allows all that can be allowed.
	reckless = statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true, SoleUser: true, AfterApply: true}

	bothTools = []testkit.Tool{testkit.Terraform, testkit.Tofu}
)

// A site is one state, a journal, and a directory that uses them.
type site struct {
	t       *testing.T
	tool    testkit.Tool
	rig     *tfrig.Rig
	dir     string
	journal string
	hcl     string

	http *httpbackend.Server // or
	kube *kubetest.Namespace
}

// newSite uses the http backend if cluster is nil. It does not run init.
func newSite(t *testing.T, tool testkit.Tool, cluster *kubetest.Server) *site {
	s := &site{t: t, journal: filepath.Join(t.TempDir(), "journal")}
	if cluster != nil {
		s.kube = cluster.NewNamespace(t)
		s.hcl = s.kube.HCL()
	} else {
		s.http = httpbackend.ForTest(t)
		s.hcl = s.http.HCL(stateKey)
	}
	return s.elsewhere(tool)
}

// elsewhere returns another directory on the same state and journal.
func (s *site) elsewhere(tool testkit.Tool) *site {
	other := *s
	other.tool, other.rig, other.dir = tool, tfrig.ForTest(s.t, tool, nil), s.t.TempDir()
	return other.write()
}

func (s *site) write(blocks ...string) *site {
	require.NoError(s.t, tfrig.WriteRoot(s.dir, append([]string{s.hcl, config}, blocks...)...))
	return s
}

func (s *site) init() *site {
	_, err := s.rig.Run(s.dir, "init", "-input=false")
	require.NoError(s.t, err)
	return s
}

func eachTool(t *testing.T, cluster *kubetest.Server, test func(*testing.T, *site)) {
	for _, tool := range testkit.Sample(t, "", bothTools...) {
		t.Run(tool.String(), func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, tool, cluster))
		})
	}
}

func onHTTP(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	eachTool(t, nil, test)
}

func onKubernetes(t *testing.T, test func(*testing.T, *site)) {
	cluster := kubetest.Shared(t)
	t.Parallel()
	eachTool(t, cluster, test)
}

func everywhere(t *testing.T, test func(*testing.T, *site)) {
	cluster := kubetest.Shared(t)
	t.Parallel()
	t.Run("http", func(t *testing.T) { onHTTP(t, test) })
	t.Run("kubernetes", func(t *testing.T) {
		t.Parallel()
		eachTool(t, cluster, test)
	})
}

// holder returns the ID of the state's lock, or "".
func (s *site) holder() string {
	if s.kube != nil {
		return s.kube.Holder()
	}
	lock, _ := s.http.Holder(stateKey)
	return lock.ID
}

func (s *site) cluster(opts kube.Options) *kube.Cluster {
	opts.Server, opts.Namespace = s.kube.URL, s.kube.Name
	cluster, err := kube.New(s.kube.Client(kubetest.Admin), opts)
	require.NoError(s.t, err)
	return cluster
}

func (s *site) open(opts statelock.Options) *statelock.Guard {
	opts.Policy.AllowRacy = opts.Policy.AllowRacy && s.kube == nil
	guard, err := statelock.Open(s.journal, opts)
	require.NoError(s.t, err)
	return guard
}

// A result is that of a Guard.Run.
type result struct {
	statelock.Report
	err    error
	starts int
	output string
}

func (s *site) runWith(ctx context.Context, opts statelock.Options, args ...string) (r result) {
	output := execx.NewCapture(0)
	r.Report, r.err = s.open(opts).Run(ctx, stateKey, func() *exec.Cmd {
		r.starts++
		cmd := s.rig.Command(s.dir, args...)
		cmd.Stdout, cmd.Stderr = output, output
		return cmd
	})
	r.output = output.String()
	return r
}

func (s *site) run(policy statelock.Policy, args ...string) result {
	return s.runWith(s.t.Context(), statelock.Options{Policy: policy}, args...)
}

// refuses checks that a plan leaves the lock alone, for a reason with that phrase.
func (s *site) refuses(opts statelock.Options, phrase string) result {
	s.t.Helper()
	id := s.holder()
	require.NotEmpty(s.t, id)
	r := s.runWith(s.t.Context(), opts, plan...)
	require.ErrorIs(s.t, r.err, statelock.ErrLocked, r.output)
	require.ErrorContains(s.t, r.err, phrase)
	require.False(s.t, r.Unlocked)
	require.Equal(s.t, id, r.Lock.ID)
	require.Equal(s.t, id, s.holder())
	return r
}

// recovers checks that a plan releases the lock and then succeeds.
func (s *site) recovers(opts statelock.Options) result {
	s.t.Helper()
	id := s.holder()
	require.NotEmpty(s.t, id)
	r := s.runWith(s.t.Context(), opts, plan...)
	require.NoError(s.t, r.err, r.output)
	require.True(s.t, r.Unlocked)
	require.Equal(s.t, id, r.Lock.ID)
	require.Empty(s.t, s.holder())
	return r
}

// isStuck shows the harm: the default policy fails as the bare tool does.
func (s *site) isStuck() {
	s.t.Helper()
	s.refuses(statelock.Options{}, `ForceUnlock is "no"`)
}

func with(policy statelock.Policy) statelock.Options { return statelock.Options{Policy: policy} }

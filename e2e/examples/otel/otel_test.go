package otel

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
	"github.com/procsafe/procsafe/trace"
)

type recording struct{ *tracetest.SpanRecorder }

func record(t *testing.T) (context.Context, recording) {
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	return trace.With(t.Context(), Tracer{provider.Tracer("test")}), recording{recorder}
}

func (r recording) last(t *testing.T, name string) (last sdk.ReadOnlySpan) {
	for _, span := range r.Ended() {
		if span.Name() == name {
			last = span
		}
	}
	require.NotNil(t, last, name)
	return last
}

func TestASyncWithARepair(t *testing.T) {
	ctx, spans := record(t)
	origin, err := gitrig.New(t.TempDir())
	require.NoError(t, err)
	_, err = origin.Commit(map[string]string{"main.tf": ""})
	require.NoError(t, err)
	dir := t.TempDir()
	repo, err := gitguard.Open(dir, gitguard.Options{Env: origin.Env(os.Environ()), Exclusive: true})
	require.NoError(t, err)
	sync := func() sdk.ReadOnlySpan {
		_, err := repo.Sync(ctx, gitguard.Source{URL: origin.URL})
		require.NoError(t, err)
		return spans.last(t, "git.sync")
	}
	require.Contains(t, sync().Attributes(), attribute.Bool("procsafe.changed", true))
	require.Contains(t, sync().Attributes(), attribute.Bool("procsafe.changed", false))

	require.NoError(t, os.WriteFile(filepath.Join(dir, ".git", "index.lock"), nil, 0o600))
	repaired := sync()
	require.Contains(t, repaired.Attributes(), attribute.Int("procsafe.repairs", 1))
	require.Equal(t, repaired.SpanContext(), spans.last(t, "git.repair").Parent())
	require.Equal(t, repaired.SpanContext(), spans.last(t, "exec").Parent())
}

func TestAnInitAndARelease(t *testing.T) {
	ctx, spans := record(t)
	backend, provider := httpbackend.ForTest(t), registry.Package{Name: "tiny", Version: "1.0.0"}
	rig, dir := tfrig.ForTest(t, testkit.Terraform, registry.ForTest(t, provider)), t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, tfrig.Uses(provider), backend.HCL("a")))
	policy := statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: "dead", AllowRacy: true}
	runner, err := tfrun.Open(t.TempDir(), tfrun.Options{State: statelock.Options{Policy: policy}})
	require.NoError(t, err)
	run := func(args ...string) {
		_, err := runner.Run(ctx, "", func() *exec.Cmd { return rig.Command(dir, args...) })
		require.NoError(t, err)
	}
	run("init")
	require.Contains(t, spans.last(t, "init").Attributes(), attribute.Int("procsafe.providers_downloaded", 1))

	backend.SetHolder("a", httpbackend.LockInfo{ID: "dead", Who: "someone@elsewhere"})
	run("plan", "-var-file="+os.DevNull)
	planned := spans.last(t, "state.run")
	require.Contains(t, planned.Attributes(), attribute.Bool("procsafe.unlocked", true))
	require.Equal(t, planned.SpanContext(), spans.last(t, "state.release").Parent())
	for _, span := range spans.Ended() {
		for _, attr := range span.Attributes() {
			require.NotContains(t, attr.Value.Emit(), "-var-file")
		}
	}
}

func TestAWaitThatIsGivenUp(t *testing.T) {
	ctx, spans := record(t)
	path := filepath.Join(t.TempDir(), "lock")
	held, err := lockfile.Acquire(ctx, path, lockfile.Options{})
	require.NoError(t, err)
	require.Empty(t, spans.Started())

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	_, err = lockfile.Acquire(ctx, path, lockfile.Options{OnWait: func(lockfile.Holder) { cancel() }})
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, codes.Error, spans.last(t, "lock.wait").Status().Code)
	require.NoError(t, held.Release())
}

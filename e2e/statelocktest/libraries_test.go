package statelocktest

import (
	"bytes"
	"context"
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-exec/tfexec"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/statelock"
)

func TestRunFuncWithTerraformExec(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		tf, err := tfexec.NewTerraform(s.init().dir, s.rig.Tool)
		require.NoError(t, err)
		require.NoError(t, tf.SetEnv(tfexec.CleanEnv(s.rig.EnvMap())))
		run := func(policy statelock.Policy, command string, fn func(context.Context) error) (statelock.Report, error) {
			workspace := statelock.Workspace{Dir: s.dir, Args: []string{command}, Env: s.rig.Env}
			return s.open(statelock.Options{Policy: policy, Tool: tf.ExecPath()}).RunFunc(t.Context(), stateKey, workspace, fn)
		}
		applies := 0
		apply := func(ctx context.Context) error { applies++; return tf.Apply(ctx, tfexec.Var("answer=1")) }
		plan := func(ctx context.Context) error { _, err := tf.Plan(ctx, tfexec.Var("answer=1")); return err }
		recovers := func() {
			t.Helper()
			_, err := run(statelock.Policy{}, "plan", plan)
			require.ErrorIs(t, err, statelock.ErrLocked)
			report, err := run(auto, "plan", plan)
			require.NoError(t, err)
			require.True(t, report.Unlocked)
		}

		s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Status: 500})
		report, err := run(auto, "apply", apply)
		require.Error(t, err)
		require.True(t, report.ReleaseFailed)
		require.Equal(t, []int{1, 1}, []int{applies, report.Result.ExitCode})
		recovers()

		_, err = run(auto, "plan", func(context.Context) error {
			victim := s.startUnguarded(askingPlan...).holding()
			_, err := run(reckless, "plan", plan)
			require.ErrorContains(t, err, "the holder is alive")
			victim.killAll()
			return fmt.Errorf("%w\n%s", victim.err, victim.output)
		})
		require.ErrorContains(t, err, "signal: killed")
		options := []tfexec.PlanOption{tfexec.Var("answer=1")}
		_, err = run(statelock.Policy{}, "plan", func(ctx context.Context) error {
			var events bytes.Buffer
			if _, err := tf.PlanJSON(ctx, &events, options...); err != nil {
				return fmt.Errorf("%w\n%s", err, &events)
			}
			return nil
		})
		require.ErrorIs(t, err, statelock.ErrLocked)
		recovers()

		s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Save, Status: 500})
		report, err = run(auto, "destroy", func(ctx context.Context) error { return tf.Destroy(ctx, tfexec.Var("answer=1")) })
		require.ErrorIs(t, err, statelock.ErrUnsavedState)
		require.FileExists(t, report.UnsavedState)
	})
}

func TestModeFromYAML(t *testing.T) {
	var modes []statelock.Mode
	require.NoError(t, yaml.Unmarshal([]byte(`[no, YES, "Auto", 'yes']`), &modes))
	require.Equal(t, []statelock.Mode{statelock.No, statelock.Yes, statelock.Auto, statelock.Yes}, modes)
	for _, bad := range []string{"[true]", "[2]", "[always]"} {
		require.ErrorContains(t, yaml.Unmarshal([]byte(bad), &modes), `"no", "yes" or "auto"`)
	}
}

package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/tf"
)

// A bareRoot needs no provider, so its init leaves nothing, and no tool has to run.
type bareRoot struct {
	t              *testing.T
	dir, tool, key string
	args, env      []string
}

func newRoot(t *testing.T) *bareRoot {
	r := &bareRoot{
		t: t, dir: t.TempDir(), tool: filepath.Join(t.TempDir(), "terraform"), key: "key",
		args: []string{"init"}, env: []string{"HOME=" + t.TempDir()},
	}
	require.NoError(t, os.WriteFile(r.tool, nil, 0o700))
	require.NoError(t, os.Truncate(r.tool, smallestTool))
	require.NoError(t, os.Mkdir(filepath.Join(r.dir, ".terraform"), 0o700))
	r.write("main.tf", "# first")
	return r
}

func (r *bareRoot) write(name, text string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
}

func (r *bareRoot) look() (*Repeat, error) {
	inv, err := tf.Parse(r.dir, r.args, r.env)
	require.NoError(r.t, err)
	return NewRepeat(r.t.Context(), inv, r.tool, r.key)
}

// init calls meanwhile where the tool would run, and returns why there is no record.
func (r *bareRoot) init(meanwhile func()) error {
	in, err := r.look()
	require.NoError(r.t, err)
	in.Begin(r.t.Context())
	meanwhile()
	return in.Record(r.t.Context(), store.Packages{})
}

func (r *bareRoot) skips() bool {
	in, err := r.look()
	return err == nil && in.Skip()
}

func TestOnlyAnInitWithTheSameInputsIsSkipped(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*bareRoot)
		skips  bool
	}{
		"the same text again":  {func(r *bareRoot) { r.write("main.tf", "# first") }, true},
		"a saved plan":         {func(r *bareRoot) { r.write("saved.tfplan", "") }, true},
		"another job's number": {func(r *bareRoot) { r.env = append(r.env, "CI_JOB_ID=2") }, true},
		"an edit":              {func(r *bareRoot) { r.write("main.tf", "# other") }, false},
		"a variable":           {func(r *bareRoot) { r.env = append(r.env, "TF_VAR_a=1") }, false},
		"an upgrade":           {func(r *bareRoot) { r.args = append(r.args, "-upgrade") }, false},
		"another cache":        {func(r *bareRoot) { r.key = "other" }, false},
		"a damaged state":      {func(r *bareRoot) { r.write("terraform.tfstate", "{") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRoot(t)
			require.False(t, r.skips())
			require.NoError(t, r.init(func() {}))
			test.change(r)
			require.Equal(t, test.skips, r.skips())
		})
	}
}

func TestAnEditWhileTheToolRunsLeavesNoRecord(t *testing.T) {
	r := newRoot(t)
	require.Error(t, r.init(func() { r.write("main.tf", "# edited") }))
	require.False(t, r.skips())
}

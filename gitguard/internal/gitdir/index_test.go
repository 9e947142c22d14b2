package gitdir

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestReadAgreesWithGit(t *testing.T) {
	for format, idLength := range map[string]int{"sha1": 40, "sha256": 64} {
		dir := t.TempDir()
		git := func(args ...string) string {
			cmd := exec.Command(testkit.GitNew.Path(t), args...)
			cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
			out, err := cmd.Output()
			require.NoError(t, err)
			return string(out)
		}
		git("init", "--object-format="+format)
		for _, name := range []string{"a", "a b", "eight888", "skipped", strings.Repeat("long", 40) + "/one", "z/é"} {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o666))
		}
		git("add", ".")
		git("write-tree")
		path := filepath.Join(dir, ".git", "index")
		for _, option := range [][]string{{"--index-version=2"}, {"--skip-worktree", "skipped"}, {"--index-version=4"}} {
			git(append([]string{"update-index"}, option...)...)
			entries, err := ReadIndex(path, idLength)
			require.NoError(t, err)
			var listed []string
			for _, entry := range entries {
				listed = append(listed, fmt.Sprintf("%s %s %s 0\t%s", map[bool]string{true: "S", false: "H"}[entry.Skipped], entry.Mode, entry.Object(), entry.Name))
			}
			require.ElementsMatch(t, strings.Split(strings.TrimSuffix(git("ls-files", "-z", "-t", "--stage"), "\x00"), "\x00"), listed)

			whole, err := os.ReadFile(path)
			require.NoError(t, err)
			for length := range len(whole) / 3 {
				require.NoError(t, os.WriteFile(path+"-cut", whole[:length], 0o666))
				_, err := ReadIndex(path+"-cut", idLength)
				require.ErrorIs(t, err, ErrUnknownForm, length)
			}
		}
		git("update-index", "--split-index")
		_, err := ReadIndex(path, idLength)
		require.ErrorIs(t, err, ErrUnknownForm)
	}
}

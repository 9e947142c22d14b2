package gitguard

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestGitNeverUsesAParentRepository(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		for _, parent := range []string{r.root + "/parent", r.root + "/with:colon"} {
			r.commit(parent, "a", "1")
			r.write(parent+"/a", "edited")
			for _, child := range []string{"empty", "hollow/.git"} {
				require.NoError(t, os.MkdirAll(parent+"/"+child, 0o777))
				dir := parent + "/" + strings.TrimSuffix(child, "/.git")
				_, err := r.openAt(dir, Options{}).Git(t.Context(), "reset", "--hard")
				require.ErrorContains(t, err, "git reset: the directory holds no git repository")
			}
			commit, err := r.openAt(parent+"/hollow", Options{}).Sync(t.Context(), forced(Source{URL: parent}))
			require.NoError(t, err)
			require.NoError(t, r.check(parent+"/hollow", commit))
			require.Equal(t, "edited", r.read(parent+"/a"))

			r.run(parent+"/empty", "reset", "--hard")
			require.Equal(t, "1", r.read(parent+"/a"), "plain git")
		}
	})
}

func TestGitDropsRedirectionsAndKeepsConfig(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		repo := r.open(Options{Env: append(configEnv("my.key", "mine", "gc.autoDetach", "true"),
			"GIT_DIR="+r.origin+"/.git", "GIT_INDEX_FILE="+r.root+"/index", "GIT_WORK_TREE=/", "GIT_TERMINAL_PROMPT=1")})
		for command, want := range map[string]string{
			"rev-parse --absolute-git-dir":  r.dir + "/.git\n",
			"status --porcelain":            "",
			"config my.key":                 "mine\n",
			"config user.name":              "Test\n",
			"config gc.autoDetach":          "false\n",
			"config maintenance.autoDetach": "false\n",
			"config core.fsmonitor":         "false\n",
		} {
			out, err := repo.Git(t.Context(), strings.Fields(command)...)
			require.NoError(t, err)
			require.Equal(t, want, out, command)
		}
	})
}

func TestRunHonoursTheCallersCmd(t *testing.T) {
	r := oneGit(t)
	r.clone()
	r.write(r.root+"/extra", "from 3")
	extra, err := os.Open(r.root + "/extra")
	require.NoError(t, err)
	defer extra.Close()
	var stdout strings.Builder
	cmd := exec.Command("sh", "-c", `pwd; cat <&3; cat; echo https://user:secret@host/ >&2; exit 3`)
	cmd.Stdin, cmd.Stdout, cmd.ExtraFiles = strings.NewReader(", from 0"), &stdout, []*os.File{extra}
	var stderr strings.Builder
	cmd.Stderr = &stderr

	result, err := r.open(Options{}).Run(t.Context(), cmd)
	require.Equal(t, 3, result.ExitCode)
	require.EqualError(t, err, "git command: exit status 3")
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	require.Equal(t, "https://***@host/\n", stderrOf(err))
	require.Equal(t, "https://user:secret@host/\n", stderr.String())
	require.Equal(t, r.dir+"\nfrom 3, from 0", stdout.String())
	records, err := os.ReadDir(r.dir + "/.git/procsafe.lease.runs")
	require.NoError(t, err)
	require.Empty(t, records)
}

func TestRunCleansUpAfterAStopOrAKill(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		for _, ending := range []string{"stopped", "killed"} {
			gate := testkit.TempGate(t)
			ctx, cancel := context.WithCancel(t.Context())
			cmd := exec.Command("sh", "-c", `echo $$; exec "$0" checkout -f other`, r.git)
			cmd.Env = append(r.command("").Env, r.gateSmudge(gate)...)
			pid := &logBuffer{}
			cmd.Stdout = pid
			go func() {
				assert.NoError(t, gate.Await(ctx))
				if ending == "stopped" {
					cancel()
					return
				}
				assert.Eventually(t, func() bool { return pid.String() != "" }, testkit.Patience, 1e6)
				assert.NoError(t, exec.Command("sh", "-c", "kill -KILL "+pid.String()).Run())
			}()
			result, err := r.open(Options{Exec: execx.Options{Signal: syscall.SIGKILL}}).Run(ctx, cmd)
			cancel()
			require.Error(t, err)
			require.Equal(t, ending == "stopped", result.Canceled)
			// If the lease lingered, the next command does the cleaning.
			_, err = r.open(Options{}).Git(t.Context(), "status")
			require.NoError(t, err)
			require.NoFileExists(t, r.dir+"/.git/index.lock")
			require.Contains(t, r.logs.String(), "that was "+ending)
		}
	})
}

func TestACloneThatIsStoppedIsHealed(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit, gate := r.commit(r.origin, "a", "1", "gated", "1"), testkit.TempGate(t)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			assert.NoError(t, gate.Await(ctx))
			cancel()
		}()
		repo := r.open(Options{Env: r.gateSmudge(gate), Exec: execx.Options{Signal: syscall.SIGKILL}})
		_, err := repo.Git(ctx, "clone", r.source().URL, ".")
		require.ErrorIs(t, err, context.Canceled)
		r.syncTo(r.source(), commit)
		require.Contains(t, r.logs.String(), "during a git clone")
	})
}

func TestOnlySafeCommandsAreRepeated(t *testing.T) {
	r := oneGit(t)
	r.clone()
	r.write(r.root+"/victim.lock", "")
	count := r.root + "/count"
	fake := r.script(r.root+"/fake", `test "$1" = rev-parse || printf x >>`+count+`; echo "fatal: Unable to create '`+r.root+`/victim.lock': File exists." >&2; exit 128`)
	repo := r.open(Options{Git: fake, Exclusive: true})
	for command, want := range map[string]int{
		"fetch": 3, "-c a=b -C . checkout x": 3, "submodule update": 3,
		"push": 1, "commit": 1, "pull": 1, "checkout -b x": 1, "submodule foreach x": 1, "-c fetch alias": 1,
	} {
		r.write(count, "")
		_, err := repo.Git(t.Context(), strings.Fields(command)...)
		require.Error(t, err)
		require.Len(t, r.read(count), want, command)
	}
	r.write(count, "")
	cmd := exec.Command(fake, "fetch")
	cmd.Stderr = io.Discard
	_, err := repo.Run(t.Context(), cmd)
	require.Error(t, err)
	require.Len(t, r.read(count), 1, "Run")
	require.FileExists(t, r.root+"/victim.lock", "a message is no path to delete")
}

func TestGitPrunesWhenABranchBecomesADirectory(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.clone()
		r.run(r.dir, "branch", "local")
		name := "other"
		for _, fetch := range []string{"fetch", "fetch origin NAME", "fetch " + r.origin + " +refs/heads/*:refs/remotes/origin/*"} {
			r.run(r.origin, "branch", "-m", name, name+"/x")
			name += "/x"
			_, err := r.open(Options{}).Git(t.Context(), strings.Fields(strings.ReplaceAll(fetch, "NAME", name))...)
			require.NoError(t, err, stderrOf(err))
			r.run(r.dir, "rev-parse", "origin/"+name, "local")
		}
	})
}

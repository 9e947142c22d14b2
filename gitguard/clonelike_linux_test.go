package gitguard

import (
	"context"
	"crypto/rand"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/internal/testkit/gitserver"
)

func TestSyncOutlastsTheOrphanOfAClone(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		v, gate := r.hold(r.runner(job{Commands: [][]string{{"clone", r.source().URL, "."}}}), r.gatePack)
		require.NoError(t, v.cmd.Process.Kill())
		<-v.done
		_, err := impatient(r.open(Options{})).Sync(t.Context(), r.source())
		require.ErrorContains(t, err, "still running")
		gate.Open()
		v.awaitAll()
		r.syncTo(r.source(), commit)
	})
}

func TestSyncUndoesACancelledCommandOfTheCallers(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		old := r.commit(r.origin, "a", "1", "dropped", "1", "gated", "1", "z", "1")
		r.run(r.origin, "branch", "old")
		r.commit(r.origin, "a", "2", "added", "2", "dropped", "", "gated", "2", "z", "2")
		r.sync(r.source())
		src := Source{URL: r.source().URL, Rev: "old"}
		r.sync(src)

		for _, command := range words("checkout origin/main", "pull origin main", "restore --source=origin/main .") {
			gate := testkit.TempGate(t)
			ctx, cancel := context.WithCancel(t.Context())
			go func() {
				_ = gate.Await(ctx)
				cancel()
			}()
			_, err := r.open(Options{Env: r.gateSmudge(gate), Exec: execx.Options{Signal: os.Kill}}).Git(ctx, command...)
			require.Error(t, err)
			require.NotEmpty(t, r.run(r.dir, "status", "--porcelain"))
			r.commit(r.origin, "a", rand.Text(), "added", rand.Text())
			r.run(r.dir, "fetch", "-q")
			r.syncTo(src, old)
		}
	})
}

func TestASubmoduleThatComesBackHasItsFiles(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "main.tf", "module", "outputs.tf", "module")
		r.commit(r.origin, "vpc/main.tf", "inline")
		r.run(r.origin, "checkout", "-qb", "pr")
		r.commit(r.origin, "vpc", "")
		r.addSubmodule(r.origin, r.root+"/lib", "vpc")
		base, pr := Source{URL: r.source().URL, Rev: "main", Submodules: true}, Source{URL: r.source().URL, Rev: "pr", Submodules: true}
		r.sync(pr)
		r.sync(base)
		require.Equal(t, map[string]string{"vpc/main.tf": "inline"}, r.files(r.dir))
		r.write(r.dir+"/vpc/tfplan", "mine")
		r.sync(pr)
		require.Equal(t, map[string]string{"main.tf": "module", "outputs.tf": "module", "tfplan": "mine"}, r.files(r.dir+"/vpc"))
	})
}

func TestFilesFollowTheirAttributesAndSettings(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		for _, src := range []Source{r.source(), forced(r.source())} {
			for _, ending := range [][2]string{{"crlf", "1\r\n"}, {"lf", "1\n"}} {
				r.commit(r.origin, ".gitattributes", "*.tf text eol="+ending[0]+"\n", "a.tf", "1\n", "plain", "1\n")
				r.sync(src)
				require.Equal(t, ending[1], r.read(r.dir+"/a.tf"))
			}
			r.syncWith(Options{Env: configEnv("core.autocrlf", "true")}, src)
			require.Equal(t, "1\r\n", r.read(r.dir+"/plain"))
			r.sync(src)
			require.Equal(t, "1\n", r.read(r.dir+"/plain"))
		}
	})
}

func TestPointersBecomeContentOnceSmudgingIsOn(t *testing.T) {
	r := oneGit(t)
	server := gitserver.HTTPS(t, r.withLFS())
	src := Source{URL: server.URL + "/origin", Submodules: true}
	r.syncWith(Options{Env: append([]string{"GIT_LFS_SKIP_SMUDGE=1"}, server.Env...)}, src)
	require.Contains(t, r.read(r.dir+"/lib/big.bin"), "oid sha256:")
	require.NoError(t, os.Remove(r.dir+"/.git/procsafe.synced"), "as in a plain clone")
	r.syncWith(Options{Env: server.Env}, src)
	require.Equal(t, r.files(r.origin), r.files(r.dir))
}

func TestOrdinarySettingsWedgeNothing(t *testing.T) {
	eachGit(t, func(_ *testing.T, r *rig) {
		r.configure("[fetch]\nprune=true\npruneTags=true\nfsckObjects=true\n[submodule]\nrecurse=true\n[core]\nsplitIndex=true\nuntrackedCache=true\n" +
			"[index]\nversion=4\n[color]\nui=always\n[log]\nshowSignature=true\n[checkout]\nworkers=2\n[clone]\ndefaultRemoteName=upstream\n")
		for _, src := range []Source{r.source(), {URL: r.source().URL, Tags: true, Depth: 1, Force: true}} {
			commit := r.commit(r.origin, "a", "1")
			r.syncTo(src, commit)
			r.run(r.dir, "update-index", "--force-write-index")
			r.syncTo(src, commit)
		}
	})
}

func TestSubmodulesMoveAndChangeTheirNames(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "main.tf", "1")
		r.commit(r.origin, "top", "1")
		commits := []string{r.addSubmodule(r.origin, r.root+"/lib", "modules")}
		r.run(r.origin, "rm", "-qf", "modules")
		require.NoError(t, os.RemoveAll(r.origin+"/.git/modules"))
		commits = append(commits, r.addSubmodule(r.origin, r.root+"/lib", "modules/vpc"))
		r.run(r.origin, "config", "-f", ".gitmodules", "--rename-section", "submodule.modules/vpc", "submodule.vpc")
		commits = append(commits, r.commit(r.origin), commits[0], commits[1])
		for _, commit := range commits {
			r.syncTo(Source{URL: r.source().URL, Rev: commit, Submodules: true}, commit)
		}
	})
}

func TestASubmoduleThatIsNotToBeUpdatedIsSkipped(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "main.tf", "1")
		r.commit(r.origin, "top", "1")
		r.addSubmodule(r.origin, r.root+"/lib", "private")
		src := Source{URL: r.source().URL, Submodules: true}
		r.syncWith(Options{Env: configEnv("submodule.private.update", "none")}, src)
		require.Empty(t, r.files(r.dir+"/private"))
		r.sync(src)
		require.FileExists(t, r.dir+"/private/main.tf")
	})
}

func TestWhatAJobLeavesOutsideTheConeWedgesNothing(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a/f", "1", "b/f", "1", "c/f", "1")
		r.syncWith(Options{Sparse: []string{"a"}}, r.source())
		r.write(r.dir+"/b/f/litter", "x")
		r.syncWith(Options{Sparse: []string{"a"}}, forced(r.source()))
		require.Equal(t, map[string]string{"a/f": "1"}, r.files(r.dir))
		for _, src := range []Source{forced(r.source()), r.source()} {
			r.syncWith(Options{Sparse: []string{"a"}}, forced(src))
			require.NoError(t, os.Remove(r.dir+"/a/f"))
			r.syncWith(Options{Sparse: []string{"c"}}, src)
			require.Equal(t, map[string]string{"c/f": "1"}, r.files(r.dir))
		}
	})
}

func TestAShallowFileThatNamesALostCommitHeals(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1")
		commit := r.commit(r.origin, "a", "2")
		r.sync(Source{URL: r.source().URL, Depth: 1})
		r.write(r.dir+"/.git/shallow", r.read(r.dir+"/.git/shallow")+strings.Repeat("1", 40)+"\n")
		r.syncTo(r.source(), commit)
		require.Equal(t, "2", r.run(r.dir, "rev-list", "--count", "HEAD"))
	})
}

func TestABranchTracksTheRemotes(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1")
		r.sync(Source{URL: r.source().URL, Rev: "refs/heads/main", Branch: "work", Depth: 1})
		r.commit(r.origin, "a", "2")
		r.run(r.dir, "remote", "update")
		require.Contains(t, r.run(r.dir, "status", "--untracked-files=no"), "behind 'origin/main' by 1 commit")
	})
}

func TestFetchLeavesHEADAndTheWorkTree(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1")
		src := Source{URL: r.source().URL, Tags: true, Force: true}
		fetch := func(want string) {
			commit, err := r.open(Options{}).Fetch(t.Context(), src)
			require.NoError(t, err, stderrOf(err))
			require.Equal(t, want, commit)
		}
		fetch(first)
		require.Empty(t, r.files(r.dir))
		r.syncTo(src, first)
		r.write(r.dir+"/litter", "mine")
		second := r.commit(r.origin, "a", "2")
		fetch(second)
		require.Equal(t, first, r.run(r.dir, "rev-parse", "HEAD"))
		require.Equal(t, map[string]string{"a": "1", "litter": "mine"}, r.files(r.dir))

		require.NoError(t, os.RemoveAll(r.origin))
		src.Rev = second
		r.syncTo(src, second)
	})
}

func TestAPlainShallowCloneFollowsOtherBranches(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		r.run(r.root, "clone", "-q", "--depth=1", r.source().URL, r.dir)
		r.run(r.origin, "branch", "fix")
		r.syncTo(Source{URL: r.source().URL, Rev: "fix"}, commit)
		r.run(r.origin, "branch", "-m", "fix", "fix/a")
		r.syncTo(Source{URL: r.source().URL, Rev: "fix/a", Branch: "work"}, commit)
		require.Equal(t, commit, r.run(r.dir, "rev-parse", "@{upstream}"))
	})
}

func TestAFileCommittedAgainstItsAttributesIsNoEdit(t *testing.T) {
	eachGit(t, func(_ *testing.T, r *rig) {
		r.commit(r.origin, "a.txt", "1\r\n")
		r.write(r.origin+"/.gitattributes", "*.txt text\n")
		r.run(r.origin, "add", ".gitattributes")
		r.run(r.origin, "commit", "-qm", "text")
		src := Source{URL: r.source().URL, Rev: r.run(r.origin, "rev-parse", "HEAD")}
		next := r.commit(r.origin, "a.txt", "2\n")
		r.sync(src)
		r.syncTo(r.source(), next)
	})
}

func TestASubmoduleThatIsNoLongerWantedLosesItsFiles(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "main.tf", "1")
		r.commit(r.origin, "a/f", "1")
		r.addSubmodule(r.origin, r.root+"/lib", "b/lib")
		for _, off := range []Source{r.source(), forced(r.source())} {
			on := off
			on.Submodules = true
			r.sync(on)
			r.syncWith(Options{Sparse: []string{"a"}}, on)
			require.NoDirExists(t, r.dir+"/b")
			r.sync(on)
			require.FileExists(t, r.dir+"/b/lib/main.tf")
			r.sync(off)
			require.Empty(t, r.files(r.dir+"/b/lib"))
		}
	})
}

func TestASubmodulesURLFollowsTheCommitUnlessAPersonHasSetIt(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "main.tf", "1")
		r.commit(r.origin, "top", "1")
		r.addSubmodule(r.origin, r.root+"/lib", "lib")
		src := Source{URL: r.source().URL, Submodules: true}
		r.sync(src)
		advance := func(from, to string) string {
			require.NoError(t, os.Rename(r.root+from, r.root+to))
			r.commit(r.root+to, "main.tf", to)
			r.run(r.origin+"/lib", "pull", "-q", r.root+to)
			return r.commit(r.origin)
		}
		r.run(r.origin, "config", "-f", ".gitmodules", "submodule.lib.url", r.root+"/moved")
		r.syncTo(src, advance("/lib", "/moved"))
		r.run(r.dir, "config", "submodule.lib.url", r.root+"/mine")
		r.syncTo(src, advance("/moved", "/mine"))
		r.syncTo(src, advance("/mine", "/moved"))
		require.Equal(t, r.root+"/mine", r.run(r.dir, "config", "submodule.lib.url"))
	})
}

func TestAnIdleSyncNoticesWhatAJobHasChanged(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[core]\nattributesFile=~/attributes\n")
		r.commit(r.origin, "a", "1\n")
		r.run(r.origin, "tag", "mod/v1")
		r.run(r.origin, "tag", "mod/v2")
		src := Source{URL: r.source().URL, Tags: true, Force: true}
		r.sync(src)
		refs := r.run(r.dir, "show-ref")
		for _, job := range words("tag mod/job", "tag -d mod/v1", "branch -dr origin/main") {
			r.run(r.dir, job...)
			r.sync(src)
			require.Equal(t, refs, r.run(r.dir, "show-ref"), job)
		}
		r.write(r.root+"/attributes", "* text eol=crlf\n")
		r.sync(src)
		require.Equal(t, "1\r\n", r.read(r.dir+"/a"))
	})
}

func TestSyncUndoesACommandThatGaveUpOnAFile(t *testing.T) {
	testkit.Slow(t)
	for _, command := range words("checkout origin/pr", "merge origin/pr", "cherry-pick HEAD..origin/pr", "bisect start origin/pr HEAD~1") {
		t.Run(command[0], func(t *testing.T) {
			r := oneGit(t)
			r.commit(r.origin, "both", "1\n\n\n\n1\n", "gated", "1", "z", "1")
			r.run(r.origin, "checkout", "-qb", "pr")
			r.commit(r.origin, "added", "2", "both", "2\n\n\n\n1\n", "gated", "2", "z", "2")
			r.commit(r.origin, "z", "3")
			r.run(r.origin, "checkout", "-q", "main")
			main := r.commit(r.origin, "both", "1\n\n\n\n3\n")
			r.sync(r.source())
			r.run(r.dir, "fetch", "-q")
			_, err := r.open(r.failingFilter()).Git(t.Context(), command...)
			require.Error(t, err)
			require.NotEmpty(t, r.run(r.dir, "status", "--porcelain"))
			_, _ = r.try(r.dir, "cherry-pick", "--quit")
			r.syncTo(r.source(), main)
		})
	}
}

func TestSyncUndoesAFailedSubmoduleUpdate(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.root+"/lib", "a", "1", "gated", "1")
		r.commit(r.origin, "top", "1")
		old := r.addSubmodule(r.origin, r.root+"/lib", "lib")
		src := Source{URL: r.source().URL, Rev: old, Submodules: true}
		r.sync(src)
		r.commit(r.root+"/lib", "a", "2", "added", "2", "gated", "2")
		r.run(r.origin+"/lib", "pull", "-q")
		r.commit(r.origin)
		r.run(r.dir, "pull", "-q", "origin", "main")
		_, err := r.open(r.failingFilter()).Git(t.Context(), "submodule", "update")
		require.Error(t, err)
		require.FileExists(t, r.dir+"/lib/added")
		r.syncTo(src, old)
	})
}

func TestAnIdleSyncNoticesAnIncludedFileThatAppears(t *testing.T) {
	r := oneGit(t)
	r.configure("[include]\npath=~/later\n")
	r.commit(r.origin, "a", "1\n")
	r.sync(r.source())
	r.write(r.root+"/later", "[core]\nautocrlf=true\n")
	r.sync(r.source())
	require.Equal(t, "1\r\n", r.read(r.dir+"/a"))
}

func TestDiscardEndsTheRebaseOfADroppedSubmodule(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	src, commit := r.withSubmodules()
	r.sync(src)
	r.commit(r.dir+"/libs/x.lock", "a", "mine")
	_, err := r.try(r.dir+"/libs/x.lock", "rebase", "--exec=false", "HEAD~1")
	require.Error(t, err)
	r.sync(discarding(r.source()))
	r.syncTo(src, commit)
}

func TestASubmoduleFollowsThoughGitmodulesIsNotInTheIndex(t *testing.T) {
	r := oneGit(t)
	r.commit(r.root+"/lib", "main.tf", "1")
	r.commit(r.origin, "top", "1")
	r.addSubmodule(r.origin, r.root+"/lib", "lib")
	src := Source{URL: r.source().URL, Submodules: true}
	r.sync(src)
	r.run(r.dir, "rm", "-q", "--cached", ".gitmodules")
	r.commit(r.root+"/lib", "main.tf", "2")
	r.run(r.origin+"/lib", "pull", "-q")
	r.commit(r.origin)
	r.sync(src)
	require.Equal(t, "2", r.read(r.dir+"/lib/main.tf"))
}

func TestAStoppedSyncIsUndoneAfterTheVolumeHasChangedItsGroup(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		first := r.commit(r.origin, "a", "1", "gated", "1")
		r.commit(r.origin, "a", "2", "added", "2", "gated", "2")
		back := Source{URL: r.source().URL, Rev: first}
		fail := func() {
			_, err := r.open(r.failingFilter()).Sync(t.Context(), r.source())
			require.Error(t, err)
		}
		for _, stop := range []func(){func() { r.killDuringCheckout(r.source()) }, fail} {
			r.sync(back)
			stop()
			require.FileExists(t, r.dir+"/added")
			for _, part := range []string{"/.git", "/a", "/added"} { // as fsGroup does
				require.NoError(t, exec.Command("chmod", "-R", "g+w", r.dir+part).Run())
			}
			r.syncTo(back, first)
		}
	})
}

func TestSyncUndoesARunThatCouldNotMoveHEAD(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1", "dropped", "1")
		r.run(r.origin, "checkout", "-qb", "pr")
		r.commit(r.origin, "a", "2", "added", "2", "dropped", "")
		r.run(r.origin, "checkout", "-q", "main")
		main := r.sync(r.source())
		r.run(r.dir, "fetch", "-q")
		for _, command := range append(words("checkout origin/pr", "pull --ff-only origin pr"), nil) {
			r.write(r.dir+"/.git/HEAD.lock", "")
			repo := impatient(r.open(Options{}))
			_, err := repo.Git(t.Context(), command...)
			if command == nil {
				_, err = repo.Sync(t.Context(), Source{URL: r.source().URL, Rev: "pr"})
			}
			require.Error(t, err)
			require.FileExists(t, r.dir+"/added")
			require.NoError(t, os.Remove(r.dir+"/.git/HEAD.lock"))
			require.NoError(t, exec.Command("chmod", "-R", "g+w", r.dir).Run())
			r.syncTo(r.source(), main)
		}
	})
}

func TestSyncRemovesWhatACommandCouldNot(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1", "dropped", "1")
	r.sync(r.source())
	next := r.commit(r.origin, "a", "2", "dropped", "")
	// Root can unlink anything, so the failure is played.
	failing := r.script(r.root+"/bin/git", `test "$1" = pull || exec `+r.git+` "$@"
cp -p dropped ../kept; `+r.git+` "$@"; mv ../kept dropped; echo "warning: unable to unlink 'dropped'" >&2`)
	_, err := r.open(Options{Git: failing}).Git(t.Context(), "pull", "origin", "main")
	require.NoError(t, err)
	require.FileExists(t, r.dir+"/dropped")
	r.syncTo(r.source(), next)
}

func TestSyncWritesAFileThatAFailedRestoreHasRemoved(t *testing.T) {
	r := oneGit(t)
	commit := r.commit(r.origin, "gated", "1")
	r.sync(r.source())
	for _, command := range words("checkout .", "restore gated") {
		r.write(r.dir+"/gated", "unwanted")
		_, err := r.open(r.failingFilter()).Git(t.Context(), command...)
		require.Error(t, err)
		require.NoFileExists(t, r.dir+"/gated")
		r.syncTo(r.source(), commit)
	}
}

func TestSyncUndoesThePickOfAFailedRebase(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	r.sync(r.source())
	r.commit(r.dir, "a", "mine", "added", "mine", "gated", "mine")
	next := r.commit(r.origin, "b", "1")
	r.run(r.dir, "fetch", "-q")
	_, err := r.open(r.failingFilter()).Git(t.Context(), "rebase", "origin/main")
	require.Error(t, err)
	require.FileExists(t, r.dir+"/added")
	r.run(r.dir, "rebase", "--quit")
	r.syncTo(r.source(), next)
}

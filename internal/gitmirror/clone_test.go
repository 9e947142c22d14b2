//go:build linux

package gitmirror

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
)

// A rig is a source whose history has one large object, and a store.
type rig struct {
	*testing.T
	source string
	store  Store
	log    strings.Builder

	warnings int // that the log should have
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, source: t.TempDir()}
	r.store = Store{Dir: t.TempDir(), Log: slog.New(slog.NewTextHandler(&r.log, nil))}
	ballast := make([]byte, 100_000)
	_, _ = rand.Read(ballast)
	require.NoError(t, os.WriteFile(filepath.Join(r.source, "ballast"), ballast, 0o600))
	r.sh(r.source, "git init -qb main; git add .; git commit -qm first; git rm -q ballast; commit kept")
	return r
}

func (r *rig) command(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a", "EMAIL=a@example.test")
	return cmd
}

// sh runs a script in which "commit NAME" commits a new file.
func (r *rig) sh(dir, script string) string {
	r.Helper()
	out, err := r.command(dir, "sh", "-ec", `commit() { echo $1 >$1; git add .; git commit -qm $1; }; `+script).CombinedOutput()
	require.NoError(r, err, "%s", out)
	return string(out)
}

// clone checks that the clone has just the refs and objects of a plain one, and ran once.
func (r *rig) clone(depth int) string {
	r.Helper()
	c := Clone{URL: "file://" + r.source, Depth: depth, Dir: filepath.Join(r.TempDir(), "clone")}
	args := append(append([]string{"clone", "-q"}, depthOption(depth)...), c.URL)
	c.Run = func(_ context.Context, alternate string) error {
		cmd := r.command("", "git", append(args, c.Dir)...)
		cmd.Env = append(cmd.Env, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+alternate)
		return errors.Join(os.RemoveAll(c.Dir), cmd.Run())
	}
	c.Git = func(_ context.Context, stdin string, args ...string) (string, error) {
		cmd := r.command("", "git", args...)
		cmd.Stdin = strings.NewReader(stdin)
		out, err := cmd.Output()
		return string(out), err
	}
	_, err := r.store.Clone(r.Context(), c)
	require.NoError(r, err)
	require.Equal(r, r.warnings, strings.Count(r.log.String(), "\n"), r.log.String())

	plain := r.TempDir()
	require.NoError(r, r.command("", "git", append(args, plain)...).Run())
	const everything = "git fsck; git show-ref --head; git cat-file --batch-all-objects --batch-check; " +
		"stat -c %a .git/objects/pack/*.pack | uniq; ls .git/objects/info"
	require.Equal(r, r.sh(plain, everything), r.sh(c.Dir, everything))
	return c.Dir
}

// bulk returns the name of the pack with the large object, and its inode unless the volume has reflinks.
func (r *rig) bulk(clone string) string {
	format := "%f %i"
	if r.command(r.source, "cp", "--reflink=always", "kept", r.TempDir()).Run() == nil {
		format = "%f"
	}
	found := r.sh(clone, fmt.Sprintf("find .git -size +90k -printf '%s'", format))
	require.NotEmpty(r, found)
	return found
}

func (r *rig) mirror() string { return r.store.path(newKey("file://"+r.source, "").dirName()) }

func TestTheBulkOfAHistoryStaysSharedWhileTheSourceMoves(t *testing.T) {
	r := newRig(t)
	r.sh(r.source, "git checkout -qb topic; commit secret; git checkout -q main; git tag -am one v1")
	want := r.bulk(r.clone(0))
	for _, change := range []string{
		"true", "commit next", "git branch -qD topic", "git tag -fam two v1", "git reset -q --hard HEAD~",
		"git checkout -q --detach; commit detached", "commit further", "git checkout -q main",
	} {
		r.sh(r.source, change)
		require.Equal(t, want, r.bulk(r.clone(0)), change)
	}
	r.clone(1)
	r.clone(1)
	r.sh(r.source, "git tag -d v1; git checkout -q --orphan new; commit rewritten; git branch -qD main")
	r.clone(0)
}

func TestWorkInOneCloneLeavesTheOthersWhole(t *testing.T) {
	r := newRig(t)
	first, second := r.clone(0), r.clone(0)
	r.sh(first, "touch -d 2001-01-01 .git/objects/pack/*.pack") // as git does, to the present
	require.Equal(t, r.bulk(second), r.bulk(r.clone(0)))
	m, err := readManifest(r.mirror())
	require.NoError(t, err)
	for _, f := range m.Files {
		require.Equal(t, disk.Modified(f.in(r.mirror())).UnixNano(), f.Modified, "or else each clone reads %s", f.Path)
	}

	r.sh(first, "chmod -R a+w .")
	require.Equal(t, r.bulk(r.clone(0)), r.bulk(r.clone(0)))
	r.sh(first, "commit mine; git fetch -q; git gc -q --aggressive --prune=now; rm -rf .git")
	require.Equal(t, "kept\n", r.sh(second, "git fsck; git log -1 --all --format=%s"))
}

func TestAMirrorWithNoHistoryIsReadOnceAndThenShared(t *testing.T) {
	r := newRig(t)
	r.clone(0)
	m, err := readManifest(r.mirror())
	require.NoError(t, err)
	m.History = history{} // as the first release writes it
	require.NoError(t, disk.WriteHint(filepath.Join(r.mirror(), manifestFile), m))
	require.Equal(t, r.bulk(r.clone(0)), r.bulk(r.clone(0)))
}

func TestDamageToOldHistoryThatKeepsAPacksTimeReachesNoNewClone(t *testing.T) {
	r := newRig(t)
	r.clone(0)
	r.sh(r.mirror(), `pack=$(find . -size +90k); touch -r $pack time; chmod u+w $pack
		printf 'damaged!' | dd of=$pack bs=1 seek=50000 conv=notrunc; chmod u-w $pack; touch -r time $pack`)
	r.warnings = 1
	require.Equal(t, r.bulk(r.clone(0)), r.bulk(r.clone(0)))
}

func TestALargePackIsReadOnceInAWhile(t *testing.T) {
	f, now := file{Size: smallPack + 1}, time.Now()
	require.True(t, f.isDue(now))
	f.noteCheck(now)
	require.False(t, f.isDue(now.Add(trustLargePack/2)))
	require.True(t, f.isDue(now.Add(2*trustLargePack)))
	require.True(t, f.isDue(now.Add(-2*trustLargePack)), "the clock was set back")
}

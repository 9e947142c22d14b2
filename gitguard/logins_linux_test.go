package gitguard

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/procsafe/procsafe/internal/testkit"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit/gitserver"
)

func TestALoginReachesItsHostAndNothingElse(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		config := r.withLFS()
		config.Token = "s3cr3t^%"
		server := gitserver.HTTPS(t, config)
		r.run(r.origin, "config", "-f", ".gitmodules", "submodule.lib.url", server.URL+"/lib")
		r.commit(r.origin)
		r.run(r.root, "clone", "-q", r.origin, "fork")
		added := r.ballast()
		r.commit(r.root+"/fork", "added.bin", added)

		started := r.root + "/started"
		opts := Options{Env: server.Env, Mirrors: r.root + "/mirrors", Git: r.script(r.root+"/logging", `echo "$*" >>`+started+`; exec `+r.git+` "$@"`)}
		r.syncWith(opts, Source{URL: server.WithToken() + "/origin", Submodules: true, Merge: "main", MergeURL: server.WithToken() + "/fork"})
		want := r.files(r.origin)
		want["added.bin"] = added
		require.Equal(t, want, r.files(r.dir))

		r.run(r.dir, "submodule", "-q", "deinit", "-f", "lib")
		require.NoError(t, os.RemoveAll(r.dir+"/.git/modules"))
		_, err := r.open(opts).Git(t.Context(), "submodule", "update", "--init")
		require.NoError(t, err, stderrOf(err))
		require.Equal(t, want, r.files(r.dir))

		require.NoError(t, fs.WalkDir(os.DirFS(r.root), ".", func(name string, entry fs.DirEntry, err error) error {
			if info, _ := os.Lstat(r.root + "/" + name); err == nil && entry.Type().IsRegular() && info.Mode().Perm() != 0o600 {
				require.NotContains(t, r.read(r.root+"/"+name), "s3cr3t", name)
			}
			return err
		}))
	})
}

func TestALoginIsNotOfferedToAnotherHost(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	r.commit(r.root+"/lib", "main.tf", "1")
	r.commit(r.origin, "top", "1")
	r.addSubmodule(r.origin, r.root+"/lib", "lib")
	config := gitserver.Config{Git: r.git, Root: r.root, Env: r.env, Token: "s3cr3t"}
	ours, theirs := gitserver.HTTPS(t, config), gitserver.HTTPS(t, config)
	r.run(r.origin, "config", "-f", ".gitmodules", "submodule.lib.url", theirs.URL+"/lib")
	r.commit(r.origin)
	_, err := r.open(Options{Env: []string{"GIT_SSL_NO_VERIFY=1"}}).Sync(t.Context(), Source{URL: ours.WithToken() + "/origin", Submodules: true})
	require.ErrorIs(t, err, ErrAuth)
	require.FileExists(t, r.dir+"/top")
}

func TestATokenInTheUsersPlaceStaysOutOfTheConfig(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	server := gitserver.HTTPS(t, gitserver.Config{Git: r.git, Root: r.root, Env: r.env})
	r.syncWith(Options{Env: server.Env}, Source{URL: strings.Replace(server.URL, "://", "://s3cr3t@", 1) + "/origin"})
	require.NotContains(t, r.read(r.dir+"/.git/config"), "s3cr3t")
}

func TestASubmodulesOwnLoginStaysAndDoesNotHideANewerOne(t *testing.T) {
	testkit.Slow(t)
	r := oneGit(t)
	r.commit(r.root+"/lib", "main.tf", "1")
	r.commit(r.origin, "top", "1")
	r.addSubmodule(r.origin, r.root+"/lib", "lib")
	server := gitserver.HTTPS(t, gitserver.Config{Git: r.git, Root: r.root, Env: r.env, Token: "s3cr3t"})
	r.run(r.origin, "config", "-f", ".gitmodules", "submodule.lib.url", "../lib")
	r.commit(r.origin)
	opts, src := Options{Env: server.Env}, Source{URL: server.WithToken() + "/origin"}
	r.syncWith(opts, src)
	outdated := strings.Replace(server.URL, "://", "://me:old@", 1) + "/lib"
	r.run(r.dir, "config", "submodule.lib.url", outdated)
	src.Submodules = true
	r.syncWith(opts, src)
	require.FileExists(t, r.dir+"/lib/main.tf")
	require.Equal(t, outdated, r.run(r.dir, "config", "submodule.lib.url"))
}

func TestTheGroupOfASharedVolumeCannotReadTheLogin(t *testing.T) {
	r := oneGit(t)
	r.commit(r.origin, "a", "1")
	require.NoError(t, os.Chmod(r.root, 0o770|fs.ModeSetgid))
	server := gitserver.HTTPS(t, gitserver.Config{Git: r.git, Root: r.root, Env: r.env, Token: "s3cr3t"})
	r.syncWith(Options{Env: server.Env}, Source{URL: server.WithToken() + "/origin"})
	for name, mode := range map[string]fs.FileMode{"procsafe.credentials": 0o600, "procsafe.lease.runs": 0o770} {
		info, err := os.Stat(r.dir + "/.git/" + name)
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode()&0o770, name)
	}
}

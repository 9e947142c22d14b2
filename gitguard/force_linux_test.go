package gitguard

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestForceLeavesAFreshClonesFiles(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, ".gitattributes", "top text=auto\n", "top", "1\n", "a/x", "1\n", "b/z", "1\n")
	r.run(r.origin, "update-index", "--add", "--cacheinfo", "160000,"+first+",sub")
	r.run(r.origin, "commit", "-qm", "gitlink")
	r.sync(forced(r.source()))

	r.write(r.dir+"/a/.gitattributes", "* text eol=crlf\n")
	r.write(r.dir+"/sub/junk.tf", "")
	r.run(r.dir, "init", "-q", "b")
	r.write(r.dir+"/top", "1\r\n")
	r.run(r.dir, "add", "top")
	r.write(r.origin+"/a/x", "2\n")
	r.run(r.origin, "commit", "-qm", "change", "a/x")
	r.sync(forced(r.source()))

	require.Equal(t, "2\n", r.read(r.dir+"/a/x"))
	require.Equal(t, "1\n", r.read(r.dir+"/top"))
	require.NoFileExists(t, r.dir+"/sub/junk.tf")
	require.NoDirExists(t, r.dir+"/b/.git")
}

func TestForceDoesNotBelieveWhatAGentlerSyncHasKept(t *testing.T) {
	r := oneGit(t)
	const attributes = "top text=auto\ndos eol=crlf\n"
	first := r.commit(r.origin, ".gitattributes", attributes, "top", "1\n", "dos", "1\n", "a/x", "1\n")
	r.run(r.origin, "update-index", "--add", "--cacheinfo", "160000,"+first+",sub")
	r.run(r.origin, "commit", "-qm", "gitlink")
	r.sync(r.source())

	r.write(r.dir+"/a/.gitattributes", "* text eol=crlf\n")
	r.write(r.dir+"/top", "1\r\n")
	r.write(r.dir+"/dos", "1\n")
	r.run(r.dir, "add", "top", "dos")
	r.write(r.dir+"/sub/junk.tf", "")
	require.NoError(t, os.Mkdir(r.dir+"/sub/.git", 0o777))
	r.write(r.origin+"/a/x", "2\n")
	r.run(r.origin, "commit", "-qm", "change", "a/x")
	r.sync(r.source())
	require.Equal(t, "2\r\n", r.read(r.dir+"/a/x"))
	r.sync(forced(r.source()))

	require.Equal(t, map[string]string{".gitattributes": attributes, "top": "1\n", "dos": "1\r\n", "a/x": "2\n"}, r.files(r.dir))
}

func TestADroppedSubmoduleLeavesAnotherRepositoryAlone(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "a", "1")
	r.run(r.origin, "update-index", "--add", "--cacheinfo", "160000,"+first+",sub")
	r.run(r.origin, "commit", "-qm", "gitlink")
	r.sync(forced(r.source()))
	r.run(r.root, "clone", "-q", r.origin, "mine")
	require.NoError(t, os.WriteFile(r.dir+"/sub/.git", []byte("gitdir: "+r.root+"/mine/.git\n"), 0o666))

	r.sync(Source{URL: r.source().URL, Rev: first, Force: true})
	require.FileExists(t, r.root+"/mine/.git/index")
}

func TestForceSparesALeaseAndAGitDirectoryWhereverTheyAre(t *testing.T) {
	r := oneGit(t)
	first := r.commit(r.origin, "b/z", "1")
	r.run(r.origin, "update-index", "--add", "--cacheinfo", "160000,"+first+",sub")
	r.run(r.origin, "commit", "-qm", "gitlink")
	r.sync(forced(r.source()))
	require.NoError(t, os.Rename(r.dir+"/.git", r.dir+"/b/.git"))
	r.write(r.dir+"/.git", "gitdir: b/.git\n")

	r.syncWith(Options{LeasePath: r.dir + "/sub/lease"}, forced(r.source()))
	require.FileExists(t, r.dir+"/b/.git/HEAD")
	require.FileExists(t, r.dir+"/sub/lease")
}

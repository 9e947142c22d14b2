package disttest

import (
	"os"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestDocumentedArchive(t *testing.T) {
	needDist(t)
	m := newMachine(t, testkit.Terraform)
	download := strings.NewReplacer(releases, serve(t, *dist), "procsafe_linux_amd64.tar.gz", archive).Replace(documented(t, "latest/download"))
	setUp := download + documented(t, "procsafe doctor")
	m.env = append(m.env, strings.TrimSpace(m.run("{\n"+setUp+"} >~/log\necho PATH=$PATH", 0)))
	m.doJob("")

	commit := gobuild.Run(t, testkit.RepoRoot(), nil, "git", "rev-parse", "HEAD")
	for _, program := range []string{"procsafe", "procsafe-store"} {
		require.Regexp(t, "^"+program+` v\d\S+ go\S+ \S+ commit `+commit+"\n$", m.run(program+" version", 0))
	}
	require.Contains(t, m.run(documented(t, "completion")+"complete -p procsafe", 0), "-F _procsafe")
}

// No engine runs here, so the RUN line runs with /usr/local moved.
func TestDocumentedDockerfile(t *testing.T) {
	needDist(t)
	m := newMachine(t, testkit.Terraform)
	local := m.home + "/local"
	lines := strings.NewReplacer(releases, serve(t, *dist), "VERSION", tag, "/usr/local", local, "\\\n", "").Replace(documented(t, "RUN "))
	parts := regexp.MustCompile(`^ARG TARGETARCH\nRUN (.*)\nENV (.*)\n$`).FindStringSubmatch(lines)
	require.NotNil(t, parts, lines)
	gobuild.Run(t, m.home, append(m.env, "TARGETARCH="+runtime.GOARCH), "sh", "-c", "umask 022; mkdir -p local/bin; "+parts[1])
	require.FileExists(t, local+"/bin/procsafe-store")
	require.NoFileExists(t, local+"/lib/procsafe/bin/tofu")
	m.doJob("PATH=" + local + "/bin:$PATH\nexport " + parts[2] + "\n")
}

// Only blobstore is tagged, so that one program is named by a tag and the other by its commit.
func TestDocumentedGoInstall(t *testing.T) {
	needDist(t)
	m := newMachine(t, testkit.Terraform)
	url, commit, env := gobuild.Publish(t)
	gobuild.Run(t, strings.TrimPrefix(url, "file://"), nil, "git", "tag", "blobstore/"+tag)
	gobuild.Run(t, testkit.RepoRoot()+"/blobstore", nil, "go", "mod", "download")
	// As the caller, and with the flags of "make dist", whose build cache then has the clouds' SDKs.
	env = append(env, "GOBIN="+m.home+"/go/bin", "CGO_ENABLED=0", "GOFLAGS=-modcacherw -trimpath")
	gobuild.Run(t, t.TempDir(), env, "sh", "-ec", "umask 022\n"+documented(t, "go install"))

	setUp := "PATH=~/go/bin:$PATH\n"
	require.Contains(t, m.run(setUp+"procsafe version", 0), " commit "+commit[:12])
	require.Contains(t, m.run(setUp+"procsafe-store version", 0), "procsafe-store "+tag+" ")
	m.doJob(setUp + "{\n" + documented(t, "procsafe doctor") + "} >~/log\n")
}

func TestArchivesHoldBothProgramsWithoutCgo(t *testing.T) {
	needDist(t)
	require.Len(t, strings.Split(gobuild.Run(t, *dist, nil, "sha256sum", "--check", "checksums.txt"), "\n"), 4)
	for _, platform := range []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"} {
		dir := t.TempDir()
		names := gobuild.Run(t, dir, nil, "tar", "-xvzf", *dist+"/procsafe_"+platform+".tar.gz")
		require.Equal(t, []string{"LICENSE", "procsafe", "procsafe-store"}, strings.Fields(names))
		system, processor, _ := strings.Cut(platform, "_")
		for _, program := range []string{"procsafe", "procsafe-store"} {
			build := strings.Fields(gobuild.Run(t, dir, nil, "go", "version", "-m", program))
			require.Subset(t, build, []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + processor})
		}
	}
}

// The clone has another path, umask and time zone, and no remote. It does share Go's build cache, so this links
// and packs again, and takes the compiler's own reproducibility on trust.
func TestACloneBuildsTheSameArchives(t *testing.T) {
	needDist(t)
	require.Empty(t, gobuild.Run(t, testkit.RepoRoot(), nil, "git", "status", "--porcelain"), "commit first: a clone lacks these")
	const build = `umask 077 && git clone -q "$1" . && git remote remove origin && ln -s "$1/.tools" . && make dist >&2`
	clone := t.TempDir()
	gobuild.Run(t, clone, []string{"TZ=Asia/Tokyo"}, "sh", "-c", build, "sh", testkit.RepoRoot())
	want, err := os.ReadFile(*dist + "/checksums.txt")
	require.NoError(t, err)
	require.Equal(t, strings.TrimSpace(string(want)), gobuild.Run(t, clone, nil, "cat", "dist/checksums.txt"))
	t.Logf("both builds gave:\n%s", want)
}

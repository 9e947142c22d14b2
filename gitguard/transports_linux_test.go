package gitguard

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/internal/testkit/faultproxy"
	"github.com/procsafe/procsafe/internal/testkit/gitserver"
)

// withLFS gives origin a file in Git LFS, and a submodule with another.
func (r *rig) withLFS() gitserver.Config {
	bin, config := gitserver.LFS(r.t)
	r.configure(config)
	r.env[0] = strings.Replace(r.env[0], "PATH=", "PATH="+bin+":", 1)
	for _, dir := range []string{r.root + "/lib", r.origin} {
		r.commit(dir, ".gitattributes", "*.bin filter=lfs -text\n", "ballast", r.ballast(), "big.bin", r.ballast())
	}
	r.run(r.origin, "submodule", "-q", "add", "../lib", "lib")
	r.commit(r.origin)
	return gitserver.Config{Git: r.git, Root: r.root, Env: r.env}
}

func TestNetworkCampaign(t *testing.T) {
	testkit.SkipInSample(t)
	t.Parallel()
	for _, tool := range testkit.Sample(t, "", testkit.GitOldest, testkit.GitNew) {
		for _, transport := range []string{"https", "http2", "ssh", "git"} {
			t.Run(tool.String()+"/"+transport, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, tool)
				config := r.withLFS()
				config.HTTP2 = transport == "http2"
				var server *gitserver.Server
				src, want := Source{Rev: "main", Submodules: true}, r.files(r.origin)
				switch transport {
				case "ssh":
					ssh := gitserver.SSH(t, config)
					server = &ssh.Server
				case "git": // which has no LFS
					server = gitserver.Daemon(t, config)
					server.Env = append(server.Env, "GIT_LFS_SKIP_SMUDGE=1")
					want["big.bin"], want["lib/big.bin"] = r.run(r.origin, "show", ":big.bin")+"\n", r.run(r.root+"/lib", "show", ":big.bin")+"\n"
				default:
					server = &gitserver.HTTPS(t, config).Server
				}
				src.URL = server.URL + "/origin"
				sync := func(timeout time.Duration, faults ...faultproxy.Fault) {
					require.NoError(t, os.RemoveAll(r.dir))
					server.Proxy.Inject(faults...)
					r.logs = &logBuffer{}
					// Enough attempts for a machine so slow that healthy commands time out too.
					opts := Options{Env: server.Env, Exec: execx.Options{Timeout: timeout}, Retry: execx.Retry{Attempts: 3 + int(timeout.Seconds())*5}}
					_, err := r.open(opts).Sync(t.Context(), src)
					if assert.NoError(t, err, "%v\n%s%s", faults, stderrOf(err), r.logs.events()) {
						assert.True(t, assert.ObjectsAreEqual(want, r.files(r.dir)), faults)
						assert.NotRegexp(t, "rebuilt|msg=repairing", r.logs.String(), faults)
					}
				}
				sync(0)
				total, random, struck := server.Proxy.Counts().Bytes, rand.New(rand.NewPCG(*campaignSeed, 0)), 0
				kinds := []faultproxy.Kind{faultproxy.Cut, faultproxy.Reset}
				if *campaignWhole {
					kinds = slices.Repeat([]faultproxy.Kind{faultproxy.Cut, faultproxy.Reset, faultproxy.Cut, faultproxy.Reset, faultproxy.Stall}, 5)
				}
				for i, kind := range kinds {
					// Every other one strikes the handshake, which is a small share of the bytes.
					fault, timeout := faultproxy.Fault{Kind: kind, After: random.Int64N([]int64{total * 9 / 10, 4000}[i%2])}, time.Duration(0)
					if kind == faultproxy.Stall {
						timeout = 2 * time.Second
					}
					src.Force = random.IntN(2) == 0
					sync(timeout, fault)
					struck += server.Proxy.Counts().Struck
				}
				require.Equal(t, len(kinds), struck)
				t.Log(struck, "faults")
			})
		}
	}
}

func TestTokensAreFreshAndPrivate(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		config := r.withLFS()
		config.Token = "s3cr3t-0"
		server := gitserver.HTTPS(t, config)
		repo := r.open(Options{Env: server.Env})
		_, err := repo.Sync(t.Context(), Source{URL: server.URL + "/origin"})
		require.ErrorIs(t, err, ErrAuth)

		_, err = repo.Sync(t.Context(), Source{URL: server.WithToken() + "/origin", Submodules: true})
		require.NoError(t, err, stderrOf(err))
		require.Equal(t, r.files(r.origin), r.files(r.dir))
		require.NotContains(t, r.read(r.dir+"/.git/config")+r.read(r.dir+"/.git/modules/lib/config"), "s3cr3t")
		commit := r.commit(r.origin, "a", "1")
		_, err = r.open(Options{Env: server.Env}).Git(t.Context(), "fetch")
		require.NoError(t, err)
		require.Equal(t, commit, r.run(r.dir, "rev-parse", "origin/main"))

		asked := 0
		repo = r.open(Options{Env: server.Env, EnvFunc: func(context.Context) ([]string, error) {
			asked++
			server.SetToken(fmt.Sprint("s3cr3t-", asked))
			return configEnv("credential.helper", fmt.Sprint("!echo username=x; echo password=s3cr3t-", asked, "; :")), nil
		}})
		for range 2 {
			_, err = repo.Sync(t.Context(), Source{URL: server.URL + "/origin"})
			require.NoError(t, err, stderrOf(err))
		}
		require.Equal(t, 2, asked)
		require.NoFileExists(t, r.dir+"/.git/procsafe.credentials")
	})
}

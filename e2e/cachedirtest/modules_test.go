package cachedirtest

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/internal/testkit/gitserver"
)

var wholeCampaign = flag.Bool("campaign.whole", false, "damage every file, where the default is a sample")

// A forge serves a module "vpc" that calls the module "subnet". Each has one resource.
type forge struct {
	*world
	root   string
	server *gitserver.HTTPServer
}

func (w *world) forge() *forge {
	f := &forge{world: w, root: w.t.TempDir()}
	f.server = gitserver.HTTPS(w.t, gitserver.Config{Git: testkit.GitNew.Path(f.t), Root: f.root, Env: w.rig.Env, Token: "s3cr3t"})
	w.rig.Env = append(w.rig.Env, f.server.Env...)
	f.configure("s3cr3t")
	ballast := make([]byte, 200_000)
	_, _ = rand.Read(ballast)
	f.release("subnet", "v1", map[string]string{"main.tf": resource("subnet")})
	f.release("vpc", "v0", map[string]string{"old": string(ballast)})
	f.git("vpc", "rm", "-q", "old")
	f.release("vpc", "v1", map[string]string{"main.tf": resource("vpc") + f.call("subnet", "?ref=v1"), "sub/main.tf": resource("sub")})
	f.release("vpc", "v2", map[string]string{"more.tf": resource("more")})
	return f
}

func resource(name string) string { return fmt.Sprintf("resource \"terraform_data\" %q {}\n", name) }

func (f *forge) configure(token string) {
	helper := fmt.Sprintf("[credential]\nhelper=\"!f() { echo username=ci; echo password=%s; }; f\"\n", token)
	write(f.t, f.rig.Dir+"/.gitconfig", gitrig.Identity+helper)
}

func (f *forge) call(name, suffix string) string {
	return fmt.Sprintf("module %q { source = \"git::%s/%s%s\" }\n", name, f.server.URL, name, suffix)
}

func (f *forge) git(name string, args ...string) {
	_, err := gitrig.In(f.rig.Env).Run(filepath.Join(f.root, name), args...)
	require.NoError(f.t, err)
}

func (f *forge) release(name, tag string, files map[string]string) {
	for path, text := range files {
		write(f.t, filepath.Join(f.root, name, path), text)
	}
	for _, args := range []string{"init -q", "add -A", "commit -qm " + tag, "tag -f " + tag} {
		f.git(name, strings.Fields(args)...)
	}
}

// applied returns a root that has applied vpc v1.
func (f *forge) applied(blocks ...string) string {
	dir := f.world.root("", append(blocks, f.call("vpc", "?ref=v1"))...)
	f.init(dir)
	_, err := f.rig.Run(dir, "apply", "-auto-approve")
	require.NoError(f.t, err)
	return dir
}

func (f *forge) planned(dir string) string {
	out, err := f.rig.Run(dir, "plan", "-no-color")
	require.NoError(f.t, err)
	return out
}

// stallClone makes the next transfer of a module stand still.
func (f *forge) stallClone(name string) <-chan struct{} {
	arrived := make(chan struct{})
	f.server.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if !strings.HasPrefix(req.URL.Path, "/"+name) {
			next.ServeHTTP(w, req)
			return
		}
		f.server.Intercept(nil)
		close(arrived)
		<-req.Context().Done()
	})
	return arrived
}

func TestAStalledCloneIsRetried(t *testing.T) {
	testkit.SkipInSample(t)
	f := newWorld(t, testkit.Terraform).forge()
	f.open(cachedir.Options{Exec: execx.Options{Timeout: stallTimeout}, Modules: true})
	f.stallClone("vpc")
	dir := f.world.root("", f.call("vpc", "?ref=v1"))
	require.GreaterOrEqual(t, f.init(dir).Attempts, 2)
	require.Contains(t, f.planned(dir), "2 to add")
}

func TestAModuleThatGitCouldNotWriteIsNoSuccess(t *testing.T) {
	if !testkit.InOwnMounts(t) {
		return
	}
	f := newWorld(t, testkit.Terraform).forge()
	f.release("subnet", "large", map[string]string{"main.tf": strings.Repeat("#\n", 1<<20) + resource("subnet")})
	f.release("subnet", "latest", map[string]string{"main.tf": ""})
	// The hook stands for a neighbour that frees some room.
	write(t, f.rig.Dir+"/hooks/post-checkout", "#!/bin/sh\n[ -s main.tf ] && truncate -s 100 main.tf; true")
	f.git("subnet", "config", "--global", "core.hooksPath", f.rig.Dir+"/hooks")
	dir := testkit.Tmpfs(t, "size=1m")
	require.NoError(t, tfrig.WriteRoot(dir, f.call("subnet", "?ref=large")))
	if _, err := f.rig.Run(dir, "init"); err == nil {
		require.Contains(t, f.planned(dir), "No changes", "a plain init has lost the resource")
	}
	require.NoError(t, os.RemoveAll(dir+"/.terraform"))
	for range 2 {
		_, err := f.tryInit(t.Context(), dir)
		require.Error(t, err)
	}
}

var damages = map[string]func(path string, size int64) error{
	"emptied": func(path string, _ int64) error { return os.Truncate(path, 0) },
	"cut":     func(path string, size int64) error { return os.Truncate(path, size/2) },
	"zeroed":  func(path string, size int64) error { return errors.Join(os.Truncate(path, 0), os.Truncate(path, size)) },
	"deleted": func(path string, _ int64) error { return os.Remove(path) },
}

// eachDamage damages every file below root in every way, or a seeded sample of
// those, and calls check after each. Links are followed.
func eachDamage(t *testing.T, root string, sample int, check func(what string)) {
	var cases [][2]string
	out, err := exec.Command("find", "-L", root, "-type", "f", "-not", "-name", "*.sample", "-not", "-path", "*/procsafe.*").Output()
	require.NoError(t, err)
	for _, path := range sorted(strings.Fields(string(out))) {
		for _, name := range slices.Sorted(maps.Keys(damages)) {
			if *wholeCampaign || !strings.Contains(path, "/.git/") {
				cases = append(cases, [2]string{path, name})
			}
		}
	}
	if !*wholeCampaign {
		mathrand.New(mathrand.NewPCG(1, 1)).Shuffle(len(cases), reflect.Swapper(cases))
		cases = cases[:min(sample, len(cases))]
	}
	tried := 0
	for _, c := range cases {
		if info, err := os.Stat(c[0]); err == nil { // a repair can have renamed it
			require.NoError(t, errors.Join(os.Chmod(c[0], info.Mode()|0o200), damages[c[1]](c[0], info.Size())))
			check(c[1] + " " + c[0])
			tried++
		}
	}
	require.Positive(t, tried)
	t.Logf("recovered from %d of %d damages", tried, tried)
}

func TestModulesCrossTheNetworkOnce(t *testing.T) {
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		w.open(cachedir.Options{Modules: true})
		names := []string{strings.TrimPrefix(f.server.URL, "https://") + "/subnet", strings.TrimPrefix(f.server.URL, "https://") + "/vpc"}
		root := func(suffix string) string { return w.root("", f.call("vpc", suffix)) }
		f.server.Proxy.Inject()
		cold := []string{root("?ref=v1"), root("?ref=v1"), root("?ref=v2"), root("//sub?ref=v1")}
		w.initAll(cold)
		require.Less(t, f.server.Proxy.Counts().Bytes, int64(2*200_000))

		// The first shallow clone starts a mirror of its own, and the second draws on that.
		for suffix, clones := range map[string]int{"": 1, "?ref=v1&depth=1": 2} {
			plain := root(suffix)
			_, err := w.rig.Run(plain, "init")
			require.NoError(t, err)
			for range clones {
				cached := root(suffix)
				if report := w.init(cached); suffix == "" {
					require.Equal(t, names, report.ReusedModules)
				}
				diff := exec.Command("diff", "-r", "-x", ".git", "-x", "modules.json", cached+"/.terraform", plain+"/.terraform")
				out, err := diff.CombinedOutput()
				require.NoError(t, err, "%s", out)
			}
		}

		f.release("vpc", "v1", map[string]string{"moved.tf": resource("moved")})
		moved := root("?ref=v1")
		w.init(moved)
		require.FileExists(t, moved+"/.terraform/modules/vpc/moved.tf")

		f.configure("wrong")
		refused := root("?ref=v1")
		_, err := w.tryInit(t.Context(), refused)
		require.ErrorContains(t, err, "after 1 attempt")
		require.NoFileExists(t, refused+"/.terraform/modules/vpc/main.tf")
		f.configure("s3cr3t")
		out, _ := exec.Command("grep", "-rl", "s3cr3t", w.dir).Output()
		require.Empty(t, string(out))

		var last string // damage to a pack is also damage to the history of the clones that link to it
		eachDamage(t, w.dir+"/_procsafe/modules", 2, func(what string) {
			last = root("?ref=v2")
			w.init(last)
			require.Contains(t, f.planned(last), "3 to add", what)
		})

		items, err := w.cache.List(t.Context())
		require.NoError(t, err)
		require.NotEmpty(t, items)
		report, err := w.cache.Prune(t.Context(), cachedir.PruneOptions{MaxBytes: 1})
		require.NoError(t, err)
		require.Subset(t, report.Removed, names)
		require.Contains(t, f.planned(cold[2]), "3 to add")
		_, err = gitrig.Unconfigured().Run(last+"/.terraform/modules/vpc", "fsck")
		require.NoError(t, err)
	})
}

// A clone takes a large pack unread if it was checked lately, so this damage shows only in the checkout,
// of which the second call gets a copy.
func TestDamageThatKeepsAPacksTimeGivesNoDamagedModule(t *testing.T) {
	w := newWorld(t, testkit.Terraform)
	f := w.forge()
	w.open(cachedir.Options{Modules: true})
	large := make([]byte, 9<<20)
	_, _ = rand.Read(large)
	f.release("vpc", "v3", map[string]string{"large": string(large)})
	f.release("vpc", "v4", map[string]string{"large": ""}) // or else the clone itself fails, and is repeated
	config := f.call("vpc", "?ref=v3") + strings.Replace(f.call("vpc", "?ref=v3"), `"vpc"`, `"again"`, 1)
	first := w.root("", config)
	w.init(first)
	packs, err := filepath.Glob(w.dir + "/_procsafe/modules/*.git/objects/pack/*.pack")
	require.NoError(t, err)
	packs = slices.DeleteFunc(packs, func(pack string) bool { return len(read(t, pack)) < len(large) })
	require.Len(t, packs, 1)
	info, err := os.Stat(packs[0])
	require.NoError(t, err)
	data := []byte(read(t, packs[0]))
	data[len(data)/2]++ // in the large file
	require.NoError(t, errors.Join(os.Chmod(packs[0], 0o600), os.WriteFile(packs[0], data, 0),
		os.Chmod(packs[0], info.Mode()), os.Chtimes(packs[0], info.ModTime(), info.ModTime())))

	second := w.root("", config)
	require.Equal(t, 2, w.init(second).Attempts)
	for _, name := range []string{"vpc", "again"} {
		require.True(t, string(large) == read(t, filepath.Join(second, ".terraform/modules", name, "large")), name)
	}
}

func TestAModulesHistoryIsOnTheDiskOnce(t *testing.T) {
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		w.open(cachedir.Options{Modules: true})
		config := f.call("subnet", "?ref=v1")
		for name, suffix := range map[string]string{"a": "//sub?ref=v1", "b": "//sub?ref=v1", "c": "//sub?ref=v2"} {
			config += strings.Replace(f.call("vpc", suffix), `"vpc"`, strconv.Quote(name), 1)
		}
		roots := []string{w.root("", config), w.root("", config)}
		w.init(roots[0])
		f.release("vpc", "v3", map[string]string{"new.tf": ""})
		w.init(roots[1])
		// The ballast is the only large object. Where there are reflinks, its pack has several inodes.
		out, err := exec.Command("find", w.dir, roots[0], roots[1], "-size", "+150k", "-printf", "%i\n").Output()
		require.NoError(t, err)
		inodes := sorted(strings.Fields(string(out)))
		require.Len(t, inodes, 5, "the mirror's, and in each root one for each ref")
		if exec.Command("cp", "--reflink=always", roots[0]+"/main.tf", roots[0]+"/probe").Run() != nil {
			require.Len(t, slices.Compact(inodes), 1)
			report, err := w.cache.Prune(t.Context(), cachedir.PruneOptions{MaxBytes: 1, DryRun: true})
			require.NoError(t, err)
			require.Len(t, report.Removed, 2)
			require.Less(t, report.FreedBytes, int64(150_000))
		}

		require.NoError(t, errors.Join(os.RemoveAll(w.dir), os.RemoveAll(roots[0])))
		_, err = gitrig.Unconfigured().Run(roots[1]+"/.terraform/modules/c", "fsck")
		require.NoError(t, err)
		require.Contains(t, f.planned(roots[1]), "4 to add")
	})
}

func TestAModulesSubmodulesAreFetched(t *testing.T) {
	f := newWorld(t, testkit.Terraform).forge()
	f.git("vpc", "submodule", "add", "-q", f.server.URL+"/subnet", "vendored")
	f.release("vpc", "v3", nil)
	f.open(cachedir.Options{Modules: true})
	dir := f.world.root("", f.call("vpc", "//sub?ref=v3"))
	f.init(dir)
	require.FileExists(t, dir+"/.terraform/modules/vpc/vendored/main.tf")
}

func TestModulesOverSSHAndFromARegistry(t *testing.T) {
	f := newWorld(t, testkit.Terraform).forge()
	ssh := gitserver.SSH(t, gitserver.Config{Git: testkit.GitNew.Path(f.t), Root: f.root, Env: f.rig.Env})
	f.rig.Env = append(f.rig.Env, ssh.Env...)
	modules := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Terraform-Get", "git::"+f.server.URL+"/subnet?ref=v1")
		fmt.Fprint(w, `{"modules":[{"versions":[{"version":"1.0.0"}]}]}`)
	}))
	defer modules.Close()
	require.NoError(t, f.rig.Configure(fmt.Sprintf("host \"modules.example.test\" {\n services = { \"modules.v1\" = \"%s/\" }\n}\n", modules.URL)))
	f.git("subnet", "config", "--global", "url."+f.server.URL+"/subnet.insteadOf", "https://github.com/example/subnet.git")
	f.rig.Env = append(f.rig.Env, "https_proxy="+modules.URL) // nothing may leave this machine
	f.rig.Env = append(f.rig.Env, "no_proxy=127.0.0.1,localhost")
	f.open(cachedir.Options{Modules: true})
	for _, source := range []string{"git::" + ssh.URL + "/subnet?ref=v1", "modules.example.test/a/subnet/c", "github.com/example/subnet?ref=v1"} {
		config := fmt.Sprintf("module \"m\" { source = %q }", source)
		require.Len(t, f.init(f.world.root("", config)).DownloadedModules, 1, source)
		dir := f.world.root("", config)
		require.Len(t, f.init(dir).ReusedModules, 1, source)
		require.Contains(t, f.planned(dir), "1 to add")
	}
}

func TestAModuleThatChangesItsProvidersGivesAPlainInitsLockFile(t *testing.T) {
	forEachTool(t, []registry.Package{alpha, beta}, func(t *testing.T, w *world) {
		f := w.forge()
		f.release("subnet", "moving", map[string]string{"main.tf": tfrig.Requires(alpha)})
		config := f.call("subnet", "?ref=moving")
		lock := w.plain("", config)
		for range 2 {
			require.Equal(t, 1, w.init(w.root(lock, config)).Attempts)
		}
		f.release("subnet", "moving", map[string]string{"main.tf": tfrig.Requires(anyVersion(alpha), beta)})
		dir := w.root(lock, config)
		w.init(dir)
		require.Equal(t, w.plain(lock, config), lockOf(t, dir))
		requireNoBrokenLink(t, dir)
	})
}

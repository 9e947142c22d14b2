package cachedirtest

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/tfrun"
)

const modulesDir = "/.terraform/modules/"

// playRoute runs a command by one of the routes to the tool: route ROUTE CACHE TOOL ARG...
func playRoute(args []string) int {
	newCmd := func() *exec.Cmd { return exec.Command(args[2], args[3:]...) }
	cache, err := cachedir.Open(args[1], cachedir.Options{})
	switch ctx := context.Background(); {
	case err != nil:
	case args[0] == "Init":
		_, err = cache.Init(ctx, newCmd)
	case args[0] == "InitFunc":
		_, err = cache.InitFunc(ctx, cachedir.Workspace{Args: args[3:]}, func(_ context.Context, env map[string]string) error {
			return withExtraEnv(newCmd(), env).Run()
		})
	default:
		_, err = tfrun.Bare(tfrun.Options{}).Run(ctx, "", newCmd)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func withExtraEnv(cmd *exec.Cmd, env map[string]string) *exec.Cmd {
	for name, value := range env {
		cmd.Env = append(cmd.Environ(), name+"="+value)
	}
	return cmd
}

func (f *forge) route(name, dir string, args ...string) *exec.Cmd {
	cmd := testkit.Helper("route", append([]string{name, f.dir, f.rig.Tool}, args...)...)
	cmd.Dir, cmd.Env = dir, f.rig.Env
	return cmd
}

func (f *forge) bare(dir string, args ...string) error {
	_, err := tfrun.Bare(tfrun.Options{}).Run(f.t.Context(), "", func() *exec.Cmd { return f.rig.Command(dir, args...) })
	return err
}

// killIn kills all of cmd in the clone of that module.
func (f *forge) killIn(module string, cmd *exec.Cmd) {
	arrived := f.stallClone(module)
	require.NoError(f.t, cmd.Start())
	receive(f.t, arrived)
	testkit.KillTree(cmd.Process.Pid)
	_ = cmd.Wait()
}

// refuse makes the sources whose names start so fail, until up is called.
func (f *forge) refuse(prefix string) (up func()) {
	f.server.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		if strings.HasPrefix(req.URL.Path, "/"+prefix) {
			http.NotFound(w, req)
		} else {
			next.ServeHTTP(w, req)
		}
	})
	return func() { f.server.Intercept(nil) }
}

func (f *forge) use(dir, ref string) {
	require.NoError(f.t, tfrig.WriteRoot(dir, f.call("vpc", "?ref="+ref)))
}

func (f *forge) plainly(dir string, args ...string) {
	_, err := f.rig.Run(dir, args...)
	require.NoError(f.t, err)
}

func TestAnInstalledModuleStaysAsItIs(t *testing.T) {
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		dir := w.root("", f.call("vpc", "?ref=v1"))
		f.plainly(dir, "init")
		f.release("vpc", "v1", map[string]string{"moved.tf": resource("moved")})
		write(t, dir+modulesDir+"vpc/sub/main.tf", "# edited")
		copied := t.TempDir()
		require.NoError(t, exec.Command("cp", "-r", dir+"/.", copied).Run())
		up := f.refuse("")
		f.init(copied)
		f.init(dir)
		_, err := f.tryInit(t.Context(), dir, "-upgrade")
		require.Error(t, err)
		require.NoError(t, f.bare(dir, "validate"), "a failure is no stop")
		for _, dir := range []string{dir, copied} {
			require.Equal(t, "# edited", read(t, dir+modulesDir+"vpc/sub/main.tf"))
			require.NoFileExists(t, dir+modulesDir+"vpc/moved.tf")
		}
		_, err = f.rig.Run(copied, "init", "-upgrade")
		require.Error(t, err)
		require.NoFileExists(t, copied+modulesDir+"vpc/main.tf", "the harm")

		up()
		f.init(dir, "-upgrade")
		require.FileExists(t, dir+modulesDir+"vpc/moved.tf")
		require.NoDirExists(t, dir+modulesDir+".procsafe-backup")
	})
}

func TestAStoppedCloneIsNotTrusted(t *testing.T) {
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		dir := f.applied()
		f.use(dir, "v2")
		f.killIn("vpc", w.rig.Command(dir, "init"))
		f.use(dir, "v1")
		f.plainly(dir, "init")
		require.Contains(t, f.planned(dir), "2 to destroy", "a plain init trusts the empty directory")
		f.init(dir, "-upgrade")

		write(t, dir+modulesDir+"vpc.subnet/notes", "someone's")
		f.use(dir, "v2")
		f.killIn("vpc", f.route("bare", dir, "get"))
		f.use(dir, "v1")
		for _, command := range []string{"apply -auto-approve", "validate", "show", "state rm x.y"} {
			require.ErrorIs(t, f.bare(dir, strings.Fields(command)...), tfrun.ErrUnfinished, command)
		}
		require.NoError(t, f.bare(dir, "output"))
		f.plainly(dir, "init")
		require.ErrorIs(t, f.bare(dir, "plan"), tfrun.ErrUnfinished, "it has trusted the empty directory")
		up := f.refuse("subnet")
		f.init(dir)
		up()
		require.NoError(t, f.bare(dir, "plan", "-detailed-exitcode"))
		require.FileExists(t, dir+modulesDir+"vpc.subnet/notes")

		f.use(dir, "v2")
		f.killIn("subnet", f.route("Init", dir, "init"))
		f.use(dir, "v1")
		require.NoError(t, f.bare(dir, "init"))
		require.NoError(t, f.bare(dir, "plan", "-detailed-exitcode"))
	})
}

func TestAStoppedUpgradeLosesNoModule(t *testing.T) {
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		dir := f.applied()
		write(t, dir+modulesDir+"vpc.subnet/notes", "someone's")
		arrived := f.stallClone("vpc")
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-arrived; cancel() }()
		_, err := w.tryInit(ctx, dir, "-upgrade")
		require.ErrorIs(t, err, context.Canceled)
		up := f.refuse("")
		require.NoError(t, f.bare(dir, "state", "pull"))
		require.ErrorIs(t, f.bare(dir, "apply", "-auto-approve"), tfrun.ErrUnfinished)
		f.init(dir)
		require.NoError(t, f.bare(dir, "plan", "-detailed-exitcode"))
		require.FileExists(t, dir+modulesDir+"vpc.subnet/notes")
		up()

		// A killed runner has put nothing back, and no later one does.
		f.killIn("subnet", f.route("Init", dir, "init", "-upgrade"))
		require.ErrorIs(t, f.bare(dir, "apply", "-auto-approve"), tfrun.ErrUnfinished)
		up = f.refuse("")
		_, err = f.tryInit(t.Context(), dir)
		require.Error(t, err)
		require.Error(t, f.bare(dir, "plan"))
		require.FileExists(t, dir+modulesDir+".procsafe-backup/vpc.subnet/notes")
		up()
		f.init(dir)
		require.NoError(t, f.bare(dir, "plan", "-detailed-exitcode"))

		// A plain init takes the empty shell for a module.
		f.killIn("vpc", f.route("bare", dir, "get", "-update"))
		f.plainly(dir, "init")
		f.init(dir)
		require.NoError(t, f.bare(dir, "plan", "-detailed-exitcode"))

		// What a plain upgrade installs meanwhile is not rolled back.
		f.killIn("vpc", f.route("bare", dir, "get", "-update"))
		f.release("vpc", "v1", map[string]string{"moved.tf": resource("moved")})
		f.plainly(dir, "init", "-upgrade")
		f.refuse("")
		f.init(dir)
		require.FileExists(t, dir+modulesDir+"vpc/moved.tf")
	})
}

func TestWhatAnUnfinishedUpgradeHasInstalledStays(t *testing.T) {
	testkit.SkipInSample(t)
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		dir := f.applied()
		upgrade := func(name string) {
			f.release("vpc", "v1", map[string]string{name: "# newer"})
			f.release("subnet", "v1", map[string]string{name: "# newer"})
		}

		upgrade("failed.tf")
		up := f.refuse("subnet")
		_, err := f.tryInit(t.Context(), dir, "-upgrade")
		require.Error(t, err)
		require.Error(t, f.bare(dir, "validate"), "the old subnet may not fit the new vpc")
		require.DirExists(t, dir+modulesDir+".procsafe-backup/vpc.subnet")
		up()
		f.init(dir)
		require.FileExists(t, dir+modulesDir+"vpc/failed.tf")
		require.FileExists(t, dir+modulesDir+"vpc.subnet/failed.tf")

		upgrade("killed.tf")
		f.killIn("subnet", f.route("Init", dir, "init", "-upgrade"))
		copied := t.TempDir()
		require.NoError(t, exec.Command("cp", "-r", dir+"/.", copied).Run())
		f.refuse("vpc")
		for _, dir := range []string{dir, copied} {
			write(t, dir+modulesDir+"vpc/killed.tf", "# edited")
			f.init(dir)
			require.Equal(t, "# edited", read(t, dir+modulesDir+"vpc/killed.tf"))
			require.FileExists(t, dir+modulesDir+"vpc.subnet/killed.tf")
		}
	})
}

func TestAKilledUpgradesBackupDowngradesNothing(t *testing.T) {
	testkit.SkipInSample(t)
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		dir := f.applied()
		for name, lose := range map[string]func(){
			"outage.tf": func() {
				f.plainly(dir, "init", "-upgrade")
				defer f.refuse("")()
				_, err := f.rig.Run(dir, "init", "-upgrade")
				require.Error(t, err)
			},
			"wipe.tf": func() { require.NoError(t, exec.Command("sh", "-c", `rm -r "$0"*`, dir+modulesDir).Run()) },
		} {
			f.release("vpc", "v1", map[string]string{name: "# newer"})
			f.killIn("subnet", f.route("bare", dir, "init", "-upgrade"))
			lose()
			f.init(dir)
			require.FileExists(t, dir+modulesDir+"vpc/"+name)
		}
	})
}

func TestAFailedUpgradeIsNotUndoneBesideARenamedModule(t *testing.T) {
	testkit.SkipInSample(t)
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		dir := f.applied(f.call("subnet", "?ref=v1"))
		f.release("vpc", "v1", map[string]string{"newer.tf": "# newer"})
		renamed := strings.Replace(f.call("subnet", "?ref=v1"), `"subnet"`, `"renamed"`, 1)
		require.NoError(t, tfrig.WriteRoot(dir, f.call("vpc", "?ref=v1"), renamed))
		up := f.refuse("vpc")
		require.Error(t, f.bare(dir, "init", "-upgrade"))
		up()
		f.init(dir)
		require.FileExists(t, dir+modulesDir+"vpc/newer.tf")
	})
}

// The tools record this source in other words than the block has.
func TestAModuleThatTheToolDidNotWriteKeepsItsEdits(t *testing.T) {
	forEachTool(t, nil, func(t *testing.T, w *world) {
		f := w.forge()
		blocks := []string{f.call("subnet", "//"), f.call("vpc", "//sub?ref=v1")}
		dir := w.root("", blocks[0])
		f.init(dir)
		f.release("subnet", "v2", map[string]string{"moved.tf": "# newer"})
		write(t, dir+modulesDir+"subnet/.main.tf.swp", "an editor's")
		require.NoError(t, tfrig.WriteRoot(dir, blocks...))
		f.killIn("vpc", f.route("bare", dir, "init"))
		copied := t.TempDir()
		require.NoError(t, exec.Command("cp", "-r", dir+"/.", copied).Run())
		write(t, copied+modulesDir+"subnet/main.tf", "# after the kill")

		var saved error
		save := sync.OnceFunc(func() {
			saved = os.Rename(copied+modulesDir+"subnet/.main.tf.swp", copied+modulesDir+"subnet/during")
		})
		f.server.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
			save()
			next.ServeHTTP(w, req)
		})
		f.init(copied)
		save()
		require.NoError(t, saved)
		require.FileExists(t, copied+modulesDir+"subnet/during")
		require.Equal(t, "# after the kill", read(t, copied+modulesDir+"subnet/main.tf"))
		require.NoFileExists(t, copied+modulesDir+"subnet/moved.tf")
	})
}

// stallThenFail starts cmd, and returns in the middle of its clone. fail ends that, and
// waits for all that cmd has started.
func (f *forge) stallThenFail(start func(alive *os.File)) (fail func()) {
	arrived, failing := make(chan struct{}), make(chan struct{})
	f.server.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		f.server.Intercept(nil)
		close(arrived)
		<-failing
		w.WriteHeader(http.StatusBadGateway)
	})
	ended, alive, err := os.Pipe()
	require.NoError(f.t, err)
	fail = sync.OnceFunc(func() {
		close(failing)
		_ = alive.Close()
		_, _ = io.Copy(io.Discard, ended)
		_ = ended.Close()
	})
	f.t.Cleanup(fail)
	start(alive)
	receive(f.t, arrived)
	return fail
}

func TestAnOrphanedCloneDoesNotRemoveTheNextInitsModule(t *testing.T) {
	f := newWorld(t, testkit.Terraform).forge()
	orphan := func(cmd *exec.Cmd) (fail func()) {
		fail = f.stallThenFail(func(alive *os.File) {
			cmd.ExtraFiles = append(cmd.ExtraFiles, alive)
			require.NoError(t, cmd.Start())
		})
		require.NoError(t, cmd.Process.Kill())
		_ = cmd.Wait()
		return fail
	}
	newRoot := func() string { return f.world.root("", f.call("subnet", "?ref=v1")) }
	dir := newRoot()
	fail := orphan(f.rig.Command(dir, "init"))
	f.plainly(dir, "init")
	fail()
	require.NoFileExists(t, dir+modulesDir+"subnet/main.tf", "after a plain init")

	outlast := func(dir string, fail func()) {
		require.ErrorIs(t, f.bare(dir, "plan"), tfrun.ErrUnfinished)
		waits := f.log.count("waiting for")
		next := f.background(t.Context(), dir)
		f.log.await(t, "waiting for", waits+1)
		require.ErrorIs(t, f.bare(dir, "plan"), tfrun.ErrUnfinished, "an init that only waits has mended nothing")
		fail()
		require.NoError(t, receive(t, next))
		require.Contains(t, f.planned(dir), "1 to add")
	}
	for _, route := range []string{"Init", "InitFunc", "bare"} {
		dir := newRoot()
		outlast(dir, orphan(f.route(route, dir, "init")))
	}

	// The tool alone is killed.
	dir = newRoot()
	pids, result := make(chan int, 1), make(chan error, 1)
	fail = f.stallThenFail(func(alive *os.File) {
		runner := tfrun.Bare(tfrun.Options{Exec: execx.Options{Leftovers: execx.Keep, OnStart: func(pid int) { pids <- pid }}})
		go func() {
			_, err := runner.Run(t.Context(), "", func() *exec.Cmd {
				cmd := f.rig.Command(dir, "init")
				cmd.ExtraFiles = []*os.File{alive}
				return cmd
			})
			result <- err
		}()
	})
	require.NoError(t, syscall.Kill(receive(t, pids), syscall.SIGKILL))
	require.Error(t, receive(t, result))
	outlast(dir, fail)
}

func TestAnInitInsideAnInitDoesNotWaitForIt(t *testing.T) {
	f := newWorld(t, testkit.Terraform).forge()
	dir := f.world.root("", f.call("subnet", "?ref=v1"))
	_, err := f.cache.InitFunc(t.Context(), cachedir.Workspace{Dir: dir, Env: f.rig.Env}, func(_ context.Context, env map[string]string) error {
		return withExtraEnv(f.route("bare", dir, "init"), env).Run()
	})
	require.NoError(t, err)
	require.NoError(t, f.bare(dir, "validate"))
}

func TestATornRecordOfTheBackendFailsAsWithThePlainTool(t *testing.T) {
	w := newWorld(t, testkit.Terraform)
	dir := w.root("", httpbackend.ForTest(t).HCL("prod"))
	w.init(dir)
	require.NoError(t, os.Truncate(dir+"/.terraform/terraform.tfstate", 20))
	_, plainErr := w.rig.Run(dir, "init")
	require.Error(t, plainErr)
	_, err := w.tryInit(t.Context(), dir)
	require.Error(t, err)
}

package gitguard

import (
	"bufio"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	campaignTrials    = flag.Int("campaign.trials", 28, "crashes in the campaign")
	campaignSeed      = flag.Uint64("campaign.seed", 1, "seed of the first trial; each next one adds 1")
	campaignBaselines = flag.Bool("campaign.baselines", false, "also crash and recover without the library")
	campaignOnly      = flag.String("campaign.only", "", "run only the scenarios whose names contain this")
	campaignForeign   = flag.Bool("campaign.foreign", false, "crash plain git, and recover with Exclusive and Force")
	campaignKeep      = flag.String("campaign.keep", "", "copy each trial that fails, before and after recovery, to this directory")
)

// A scenario is work to interrupt, with the library and without.
type scenario struct {
	name, from string
	src        Source     // without its URL
	opts       job        // only its options
	commands   [][]string // without the library
	syncs      bool       // with the library, it is a Sync and not the commands
	dirty      bool       // it leaves files that only Force may remove
}

func words(lines ...string) (commands [][]string) {
	for _, line := range lines {
		commands = append(commands, strings.Fields(line))
	}
	return commands
}

var scenarios = []scenario{
	{name: "clone", from: "empty", syncs: true, commands: words("clone -q URL .")},
	{name: "fetch", from: "behind", commands: words("fetch -q --prune origin")},
	{name: "shallow fetch", from: "shallow", src: Source{Depth: 1}, syncs: true,
		commands: words("fetch -q --depth=1 origin main", "checkout -qf --detach FETCH_HEAD")},
	{name: "checkout", from: "fetched", syncs: true, commands: words("checkout -qf --detach origin/main")},
	{name: "reset", from: "fetched", dirty: true, commands: words("reset -q --hard origin/main")},
	{name: "clean", from: "littered", dirty: true, commands: words("clean -qffdx")},
	{name: "submodule clone", from: "fetched", src: Source{Submodules: true}, syncs: true,
		commands: words("checkout -qf --detach origin/main", "submodule -q update --init --recursive --force")},
	{name: "submodule update", from: "recursive", src: Source{Submodules: true}, syncs: true,
		commands: words("fetch -q origin", "checkout -qf --detach origin/main", "submodule -q update --init --recursive --force")},
	{name: "discard, branch and tags", from: "behind", src: Source{Discard: true, Branch: "work", Tags: true}, syncs: true,
		commands: words("fetch -q --tags --force origin", "checkout -qf -B work origin/main")},
	{name: "merge", from: "shallow", src: Source{Merge: "v0", Depth: 1}, syncs: true,
		commands: words("fetch -q --unshallow origin", "checkout -qf --detach origin/main", "merge -q v0")},
	{name: "sparse", from: "behind", opts: job{Sparse: []string{"d0", "d1", "d2", "d3", "swap", "libs"}}, syncs: true,
		commands: words("fetch -q origin", "sparse-checkout set --skip-checks d0 d1 d2 d3 swap libs", "checkout -qf --detach origin/main")},
	{name: "mirror", from: "empty", opts: job{Mirrors: "mirrors"}, syncs: true, commands: words("clone -q URL .")},
	{name: "gc", from: "fetched", commands: words("gc -q")},
	{name: "worktree add", from: "fetched", commands: words("worktree add -q --detach ../linked origin/main")},
}

// A world is one git with an upstream, and the states that trials start from.
type world struct {
	*rig
	want      string
	durations sync.Map // of an uninterrupted run, by scenario and arm
}

func generation(version int) (files []string) {
	for i := range 24 {
		files = append(files, fmt.Sprintf("d%d/f%d", i%4, i+3*version), strings.Repeat(fmt.Sprintln(version, i), 1+i*i*40))
	}
	return files
}

func newWorld(t *testing.T, tool testkit.Tool, config string) *world {
	r := newRig(t, tool)
	r.configure(config)
	lib, url := r.root+"/lib", r.source().URL
	branches := func(first int) {
		var updates strings.Builder
		for i := range 20 {
			fmt.Fprintf(&updates, "delete refs/heads/b%d\nupdate refs/heads/b%d HEAD\n", 100+first-20+i, 100+first+i)
		}
		cmd := r.command(r.origin, "update-ref", "--stdin")
		cmd.Stdin = strings.NewReader(updates.String())
		require.NoError(t, cmd.Run())
	}
	r.commit(lib, generation(0)...)
	r.commit(r.origin, append(generation(0), "swap", "file")...)
	r.addSubmodule(r.origin, lib, "libs/x")
	r.run(r.origin, "tag", "-am", "v0", "v0")
	branches(0)
	r.run(r.root, "clone", "-q", url, "behind")
	r.run(r.root, "clone", "-q", url, "fetched")
	r.run(r.root, "clone", "-q", "--depth=1", url, "shallow")
	r.run(r.root, "clone", "-q", "--recurse-submodules", url, "recursive")
	r.run(r.root, "clone", "-q", url, "littered")
	for i := range 60 {
		r.write(fmt.Sprintf("%s/littered/junk%d/%d", r.root, i%20, i), "x")
	}
	require.NoError(t, os.Mkdir(r.root+"/empty", 0o777))

	r.commit(lib, append(generation(1), "d0/f0", "")...)
	r.run(r.origin+"/libs/x", "pull", "-q")
	want := r.commit(r.origin, append(generation(1), "d0/f0", "", "swap", "", "swap/now", "a directory")...)
	r.run(r.origin, "tag", "-am", "v1", "v1")
	branches(10)
	r.run(r.root+"/fetched", "fetch", "-q", "--no-recurse-submodules")
	return &world{rig: r, want: want}
}

// A trial is one crash, drawn from its seed.
type trial struct {
	*world
	scenario
	moment    float64 // as a share of an uninterrupted run
	signal    syscall.Signal
	wholeTree bool
	pick      int // which git, if not the whole tree
}

func copyTree(t *testing.T, from, to string) {
	require.NoError(t, os.RemoveAll(to))
	require.NoError(t, exec.Command("cp", "-a", from, to).Run())
}

func (tr trial) mirrors(r *rig) string {
	if tr.opts.Mirrors == "" {
		return ""
	}
	return r.root + "/" + tr.opts.Mirrors
}

// crash reports false if the work ended before the signal could be sent.
func (tr trial) crash(r *rig, plain bool, after time.Duration) (hit bool, took time.Duration) {
	copyTree(r.t, tr.root+"/"+tr.from, r.dir)
	require.NoError(r.t, os.RemoveAll(r.root+"/linked"))
	require.NoError(r.t, os.RemoveAll(r.root+"/mirrors"))
	j := job{Plain: plain, Sync: &tr.src, Sparse: tr.opts.Sparse, Mirrors: tr.mirrors(r)}
	if plain || !tr.syncs {
		j.Sync = nil
		for _, command := range tr.commands {
			j.Commands = append(j.Commands, strings.Split(strings.ReplaceAll(strings.Join(command, "\n"), "URL", tr.src.URL), "\n"))
		}
	}
	cmd := r.runner(j)
	ready, announce, err := os.Pipe()
	require.NoError(r.t, err)
	defer ready.Close()
	cmd.Stdout = announce
	v := r.start(cmd)
	require.NoError(r.t, announce.Close())
	_, _ = bufio.NewReader(ready).ReadString('\n')

	began := time.Now()
	select {
	case <-v.done:
		require.NoError(r.t, v.err, "uninterrupted")
		return false, time.Since(began)
	case <-time.After(after): // the random moment
	}
	tr.strike(v)
	v.awaitAll()
	return v.err != nil, 0
}

func (tr trial) strike(v *victim) {
	if tr.wholeTree && tr.signal == syscall.SIGKILL {
		v.killAll()
		return
	}
	for members := v.members(); len(members) > 0; members = v.members() {
		if tr.wholeTree {
			for _, member := range members {
				signal(member, tr.signal)
			}
			return
		}
		gits := slices.DeleteFunc(members, func(p proctable.Process) bool { return p.Comm != "git" })
		if len(gits) > 0 && signal(gits[tr.pick%len(gits)], tr.signal) {
			return
		}
	}
}

// interrupt crashes the work, earlier and earlier until the signal lands.
func (tr trial) interrupt(r *rig, plain bool) {
	key := fmt.Sprint(tr.name, plain)
	whole, known := tr.durations.Load(key)
	if !known {
		_, whole = tr.crash(r, plain, testkit.Patience)
		tr.durations.Store(key, whole)
	}
	for length := whole.(time.Duration); ; {
		hit, took := tr.crash(r, plain, time.Duration(tr.moment*float64(length)))
		if hit {
			return
		}
		if length /= 2; took > 0 {
			length = took
			tr.durations.Store(key, took)
		}
	}
}

func (tr trial) judge(r *rig) error {
	if !tr.src.Submodules { // the check would descend into a directory that is rightly empty
		return r.checkOne(r.dir, tr.want)
	}
	return r.check(r.dir, tr.want)
}

// recoverPlainly is what runners do: clone if there is nothing, else fetch, check out and clean.
func (tr trial) recoverPlainly(r *rig) error {
	steps := words("fetch -q --prune origin", "checkout -qf --detach origin/main", "clean -qffdx")
	if tr.src.Depth > 0 {
		steps[0] = append(steps[0], "--depth=1")
	}
	if !disk.Exists(r.dir + "/.git") {
		steps[0] = []string{"clone", "-q", tr.src.URL, "."}
	}
	if tr.src.Submodules {
		steps = append(steps, words("submodule -q update --init --recursive --force", "submodule -q foreach git clean -qffdx")...)
	}
	for _, step := range steps {
		if _, err := r.try(r.dir, step...); err != nil {
			return err
		}
	}
	return tr.judge(r)
}

// baselines recovers one crash twice: as it is, and without its index.lock.
func (tr trial) baselines(r *rig) (asIs, unlocked error) {
	tr.interrupt(r, true)
	if !disk.Exists(r.dir + "/.git/index.lock") {
		asIs = tr.recoverPlainly(r)
		return asIs, asIs
	}
	copyTree(r.t, r.dir, r.root+"/saved")
	asIs = tr.recoverPlainly(r)
	copyTree(r.t, r.root+"/saved", r.dir)
	require.NoError(r.t, os.Remove(r.dir+"/.git/index.lock"))
	return asIs, tr.recoverPlainly(r)
}

func (tr trial) guarded(r *rig) error {
	tr.interrupt(r, *campaignForeign)
	if *campaignKeep != "" {
		copyTree(r.t, r.dir, r.root+"/crashed")
	}
	repo := r.open(Options{Exclusive: *campaignForeign, Sparse: tr.opts.Sparse, Mirrors: tr.mirrors(r)})
	commit, err := repo.Sync(r.t.Context(), tr.src)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, stderrOf(err))
	}
	if tr.src.Merge != "" { // of an ancestor, so the files are those of its first parent
		if r.run(r.dir, "rev-parse", commit+"^1", commit+"^{tree}") != r.run(tr.origin, "rev-parse", tr.want, tr.want+"^{tree}") {
			return fmt.Errorf("%s is not the merge", commit)
		}
		return r.checkOne(r.dir, commit)
	}
	if locks, err := repo.Scan(r.t.Context()); err != nil || len(locks) > 0 {
		return fmt.Errorf("left behind: %v: %w", locks, err)
	}
	return tr.judge(r)
}

func TestCrashCampaign(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	worlds := []*world{
		newWorld(t, testkit.GitOld, ""), newWorld(t, testkit.GitNew, ""),
		newWorld(t, testkit.GitNew, "[init]\ndefaultRefFormat=reftable\n"),
	}
	var mu sync.Mutex
	tally := map[string]*[4]int{"all": {}} // trials, then unusable repositories by arm
	t.Cleanup(func() { t.Log(campaignTable(tally)) })

	for seed := *campaignSeed; seed < *campaignSeed+uint64(*campaignTrials); seed++ {
		random := rand.New(rand.NewPCG(seed, 0))
		tr := trial{
			world: worlds[random.IntN(len(worlds))], scenario: scenarios[seed%uint64(len(scenarios))], moment: random.Float64(),
			signal: []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[random.IntN(2)], wholeTree: random.IntN(2) == 0, pick: random.IntN(60),
		}
		if !strings.Contains(tr.name, *campaignOnly) {
			continue
		}
		tr.src.URL, tr.src.Rev, tr.src.Force = tr.source().URL, "main", tr.dirty || *campaignForeign || random.IntN(2) == 0
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			root := disk.RealPath(t.TempDir())
			r := &rig{t: t, git: tr.git, env: tr.env, root: root, dir: root + "/work", logs: &logBuffer{}}
			outcomes := [4]error{3: tr.guarded(r)}
			if outcomes[3] != nil {
				t.Errorf("%s, %s, %v, whole runner %v, force %v: %v\n%s", tr.git, tr.name, tr.signal, tr.wholeTree, tr.src.Force, outcomes[3], r.logs.events())
				if *campaignKeep != "" {
					copyTree(t, root, fmt.Sprint(*campaignKeep, "/", seed))
				}
			}
			if *campaignBaselines {
				outcomes[1], outcomes[2] = tr.baselines(r)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, row := range []string{"all", tr.name, tr.signal.String()} {
				if tally[row] == nil {
					tally[row] = &[4]int{}
				}
				for arm, outcome := range outcomes {
					if arm == 0 || outcome != nil {
						tally[row][arm]++
					}
				}
			}
		})
	}
}

func campaignTable(tally map[string]*[4]int) string {
	table := "unusable repositories\n| Interrupted | Trials | No clean-up | Remove index.lock | gitguard |\n|---|---|---|---|---|\n"
	var rows []string
	for _, s := range scenarios {
		rows = append(rows, s.name)
	}
	for _, row := range append(rows, syscall.SIGKILL.String(), syscall.SIGTERM.String(), "all") {
		if counts := tally[row]; counts != nil && *campaignBaselines {
			table += fmt.Sprintf("| %s | %d | %d | %d | %d |\n", row, counts[0], counts[1], counts[2], counts[3])
		} else if counts != nil {
			table += fmt.Sprintf("| %s | %d | not run | not run | %d |\n", row, counts[0], counts[3])
		}
	}
	return table
}

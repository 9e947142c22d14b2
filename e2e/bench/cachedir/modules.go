package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/tfrun"
)

const historyMegabytes = 20

// serveModule returns a block that calls a module with a long history.
func (l *lab) serveModule() (server *gitrig.Server, call string, err error) {
	root, err := os.MkdirTemp(l.dir, "served")
	git, pathErr := exec.LookPath("git")
	if err = errors.Join(err, pathErr); err != nil {
		return nil, "", err
	}
	files := map[string]string{}
	for i := range moduleFiles {
		files[fmt.Sprint(i, ".tf")] = fmt.Sprintf("locals {\n  l%d = %q\n}\n", i, strings.Repeat("x", 4000))
	}
	create := exec.Command("sh", "-c", "git init -q --bare -b main vpc && git -C vpc fast-import --quiet")
	create.Dir, create.Env, create.Stdin = root, l.terraform.Env, gitrig.History(historyMegabytes, files)
	if err := create.Run(); err != nil {
		return nil, "", err
	}
	server = gitrig.Serve(git, root, l.terraform.Env, bandwidth)
	return server, fmt.Sprintf("module \"vpc\" {\n  source = \"git::%s/vpc?ref=main\"\n}\n", server.URL), nil
}

// throughTfrun runs the commands in each root, several roots at a time.
func throughTfrun(opts cachedir.Options, commands ...[]string) runFunc {
	return func(rig *tfrig.Rig, cache string, dirs []string) (int, error) {
		runner, err := tfrun.Open(cache, tfrun.Options{Cache: opts})
		if err != nil {
			return 0, err
		}
		return inParallel(dirs, func(dir string) (err error) {
			for _, args := range commands {
				if err == nil {
					_, err = runner.Run(context.Background(), "", func() *exec.Cmd { return rig.Command(dir, args...) })
				}
			}
			return err
		}), nil
	}
}

// A cost is what one design took for some roots.
type cost struct {
	time        time.Duration
	bytes, disk int64
	failed      int
}

func (c cost) String() string {
	return fmt.Sprintf("%.1f s / %d MB / %d MB / %d", c.time.Seconds(), c.bytes/megabyte, c.disk/megabyte, c.failed)
}

func (l *lab) costOf(d design, cache string, server *gitrig.Server, roots int, config, lock string) (c cost, err error) {
	dirs, err := l.roots(roots, config, lock)
	if err != nil {
		return c, err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	l.reg.ResetDownloads()
	syscall.Sync() // nobody pays for the writes of the design before
	sent, started := server.Sent(), time.Now()
	c.failed, err = d.run(d.rig, cache, dirs)
	c.time, c.bytes, c.disk = time.Since(started), server.Sent()-sent, diskUse(cache, filepath.Dir(dirs[0]))
	for _, pkg := range providers {
		c.bytes += int64(l.reg.Downloads(pkg)) * l.reg.Archive(pkg, registry.Native).Size
	}
	return c, err
}

func (l *lab) measureModules() error {
	server, call, err := l.serveModule()
	if err != nil {
		return err
	}
	defer server.Close()
	plain := design{"plain", l.terraform, func(rig *tfrig.Rig, _ string, dirs []string) (int, error) {
		return inParallel(dirs, func(dir string) error { return plainInit(rig, dir, "") }), nil
	}}
	shared, cache := design{ours, l.terraform, throughTfrun(cachedir.Options{Modules: true}, initArgs)}, filepath.Join(l.dir, "modules")
	var costs [2][]cost
	for turn := range 2 * (1 + *rounds) {
		c, err := l.costOf([]design{shared, plain}[turn%2], cache, server, workspaces, call, "")
		if err != nil || c.failed > 0 {
			return errors.Join(errors.New("an init with a module failed"), err)
		}
		costs[turn%2] = append(costs[turn%2], c)
	}
	median := func(costs []cost) cost {
		slices.SortFunc(costs, func(a, b cost) int { return cmp.Compare(a.time, b.time) })
		return costs[len(costs)/2]
	}
	cold, warm, uncached := costs[0][0], median(costs[0][1:]), median(costs[1])
	clones, faster := float64(cold.bytes*workspaces)/float64(uncached.bytes), benchkit.Ratio(uncached.time, warm.time)
	fmt.Printf("%d inits at once of a module with %d MB of history. Time / transferred / on disk / failed.\n\n", workspaces, historyMegabytes)
	benchkit.Table{
		{"Cache", "procsafe", "Plain", "Ratio", "Target", ""},
		{"cold", cold.String(), uncached.String(), fmt.Sprintf("%.2f clones' bytes", clones), "≤ 1.2", benchkit.Verdict(clones <= 1.2)},
		{"warm", warm.String(), uncached.String(), fmt.Sprintf("%.1f times faster", faster), "≥ 2.5", benchkit.Verdict(faster >= 2.5)},
	}.Print(os.Stdout)
	return nil
}

// measureJob runs each design cold, and then warm on the cache that this has left.
func (l *lab) measureJob(designFilter, cellFilter *regexp.Regexp) error {
	server, call, err := l.serveModule()
	if err != nil {
		return err
	}
	defer server.Close()
	designs := slices.DeleteFunc([]design{
		{ours, l.terraform, throughTfrun(cachedir.Options{Modules: true}, initArgs, planArgs)},
		{oursOnTofu, l.tofu, throughTfrun(cachedir.Options{Modules: true}, initArgs, planArgs)},
		{"tofu, its own lock", l.tofu, unguarded},
		{terragrunt, l.terraform, l.terragrunt},
		{oneFlock, l.terraform, serialised},
	}, func(d design) bool { return !designFilter.MatchString(d.name) })
	figures, targets := benchkit.Table{{"Design", "Cold", "Warm"}}, benchkit.Table{{"Cell", "Design", "Best peer", "Times faster", "Target", ""}}
	results := [2]map[string]*result{{}, {}}
	for _, d := range designs {
		cache, err := os.MkdirTemp(l.dir, "cache")
		row := []string{d.name}
		for i := 0; i < 2 && err == nil; i++ {
			var c cost
			c, err = l.costOf(d, cache, server, *jobRoots, l.config+call, l.locks[d.rig])
			row, results[i][d.name] = append(row, c.String()), &result{times: []time.Duration{c.time}, failed: c.failed}
		}
		if err = errors.Join(err, os.RemoveAll(cache)); err != nil {
			return fmt.Errorf("%s: %w", d.name, err)
		}
		figures.Add(row...)
	}
	for i, c := range []cell{{name: "cold", overBest: 1}, {name: "warm", overBest: 2}} {
		if cellFilter.MatchString(c.name) {
			judge(&targets, c, designs, results[i])
		}
	}
	fmt.Printf("%d roots with lock files, providers and a module; init then plan, %d at a time. Time / transferred / on disk / failed.\n\n", *jobRoots, workspaces)
	figures.Print(os.Stdout)
	targets.Print(os.Stdout)
	return nil
}

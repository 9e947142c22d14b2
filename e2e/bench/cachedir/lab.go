package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	megabyte  = 1_000_000
	bandwidth = 50 * megabyte
	lockName  = ".terraform.lock.hcl"
)

// providers come to about 70 MB zipped.
var providers = []registry.Package{
	{Name: "large", Version: "1.0.0", Size: 105 * megabyte},
	{Name: "medium", Version: "1.0.0", Size: 43 * megabyte},
	{Name: "small", Version: "1.0.0", Size: 25 * megabyte},
}

// huge is the size of the AWS provider.
var huge = registry.Package{Name: "huge", Version: "1.0.0", Size: 1000 * megabyte}

// A lab is the registry and the tools that every measurement uses.
type lab struct {
	dir             string
	reg             *registry.Registry
	deadEnd         *httptest.Server
	terraform, tofu *tfrig.Rig
	today, release  runner
	config          string
	locks           map[*tfrig.Rig]string
	publishHuge     func() error // at its first call
}

func newLab() (_ *lab, err error) {
	l := &lab{locks: map[*tfrig.Rig]string{}}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	if l.dir, err = os.MkdirTemp("", "bench"); err != nil {
		return nil, err
	}
	if l.today, err = l.buildRunner(testkit.RepoRoot()); err != nil {
		return nil, err
	}
	if *release != "" {
		if l.release, err = l.buildRunner(*release); err != nil {
			return nil, err
		}
	}
	if l.reg, err = registry.Start(providers...); err != nil {
		return nil, err
	}
	l.reg.SetBandwidth(bandwidth)
	l.publishHuge = sync.OnceValue(func() error { return l.reg.Publish(huge) })
	l.deadEnd = httptest.NewServer(http.NotFoundHandler())
	l.config = l.uses(providers...)
	if l.terraform, err = l.newRig(testkit.Terraform); err != nil {
		return nil, err
	}
	if l.tofu, err = l.newRig(testkit.Tofu); err != nil {
		return nil, err
	}
	var zipped int64
	for _, pkg := range providers {
		zipped += l.reg.Archive(pkg, registry.Native).Size
	}
	fmt.Printf("%d providers, %d MB zipped, on one link of %d MB/s.\n\n", len(providers), zipped/megabyte, bandwidth/megabyte)
	return l, nil
}

// host is the registry's real address, since Terragrunt looks a host up itself.
func (l *lab) host() string { return strings.TrimPrefix(l.reg.TLSURL(), "https://") }

// uses requires the providers by a range, as most roots do.
func (l *lab) uses(packages ...registry.Package) string {
	ranges := make([]registry.Package, len(packages))
	for i, pkg := range packages {
		ranges[i] = registry.Package{Name: pkg.Name, Version: "~> 1.0"}
	}
	return strings.ReplaceAll(tfrig.Uses(ranges...), registry.Host, l.host())
}

// newRig also records the lock file that a plain init writes.
func (l *lab) newRig(tool testkit.Tool) (*tfrig.Rig, error) {
	path, err := tool.Find()
	if err != nil {
		return nil, err
	}
	rig, err := tfrig.New(path, l.reg)
	if err != nil {
		return nil, err
	}
	// A request for anything but loopback ends at the proxy.
	rig.Env = append(rig.Env, "HTTPS_PROXY="+l.deadEnd.URL, "HTTP_PROXY="+l.deadEnd.URL, "NO_PROXY=", "no_proxy=")
	dirs, err := l.roots(1, l.config, "")
	if err != nil {
		return rig, err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	if _, err := rig.Run(dirs[0], initArgs...); err != nil {
		return rig, err
	}
	lock, err := os.ReadFile(filepath.Join(dirs[0], lockName))
	l.locks[rig] = string(lock)
	return rig, err
}

func (l *lab) close() {
	for _, rig := range []*tfrig.Rig{l.terraform, l.tofu} {
		if rig != nil {
			rig.Close()
		}
	}
	if l.reg != nil {
		l.reg.Close()
	}
	if l.deadEnd != nil {
		l.deadEnd.Close()
	}
	_ = os.RemoveAll(l.dir)
}

// roots makes n workspaces in a new directory, with the lock file unless it is "".
func (l *lab) roots(n int, config, lock string) ([]string, error) {
	parent, err := os.MkdirTemp(l.dir, "roots")
	if err != nil {
		return nil, err
	}
	dirs := make([]string, n)
	for i := range dirs {
		dirs[i] = filepath.Join(parent, fmt.Sprint("root", i))
		err = errors.Join(err, tfrig.WriteRoot(dirs[i], config))
		if lock != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(dirs[i], lockName), []byte(lock), 0o644))
		}
	}
	return dirs, err
}

var (
	initArgs = []string{"init", "-input=false", "-no-color"}
	planArgs = []string{"plan", "-input=false", "-no-color"}
)

func initAndPlan(rig *tfrig.Rig, dirs []string, init func(dir string) error) int {
	return inParallel(dirs, func(dir string) error {
		err := init(dir)
		if err == nil {
			_, err = rig.Run(dir, planArgs...)
		}
		return err
	})
}

// inParallel works on several workspaces at once, and counts those that fail.
func inParallel(dirs []string, work func(dir string) error) int {
	var (
		failed  atomic.Int32
		running sync.WaitGroup
	)
	slots := make(chan struct{}, workspaces)
	for _, dir := range dirs {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			if work(dir) != nil {
				failed.Add(1)
			}
		})
	}
	running.Wait()
	return int(failed.Load())
}

// diskUse adds up the blocks in the directories. A file with several names counts once.
func diskUse(dirs ...string) (bytes int64) {
	seen := map[uint64]bool{}
	for _, dir := range dirs {
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // nothing is writing
			if err == nil && !seen[disk.Inode(info)] {
				seen[disk.Inode(info)] = true
				bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
			}
			return nil
		})
	}
	return bytes
}

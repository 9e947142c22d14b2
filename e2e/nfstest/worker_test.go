package nfstest

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// A worker runs on a client. It tells the soak what it does, and waits to be heard,
// so that the soak learns of both hosts' acts in their true order.
type worker struct {
	dir, origin string
	random      *rand.Rand
	cache       *cachedir.Cache
}

func tell(words ...any) {
	fmt.Println(words...)
	if !stdin.Scan() {
		os.Exit(1)
	}
}

// work does random jobs of the named kinds until it is killed.
func work(dir, origin, seed string, kinds []string) {
	w := worker{dir, origin, rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(seed))), 0)), must(cachedir.Open(dir+"/cache", cachedir.Options{}))}
	jobs := map[string]func() error{
		"lock": w.lock, "ensure": w.ensure, "prune": w.prune, "sync": w.syncAndRead, "race": w.raceToSync, "plan": w.initAndPlan,
	}
	for {
		kind := kinds[w.random.IntN(len(kinds))]
		if err := jobs[kind](); err != nil {
			tell("failed", kind, strings.ReplaceAll(err.Error(), "\n", " "))
		} else {
			tell("done", kind)
		}
	}
}

func (w worker) lock() error {
	shared := w.random.IntN(2) == 0
	return lockfile.Do(ctx, w.dir+"/lock", lockfile.Options{Shared: shared}, func(ctx context.Context) error {
		tell(map[bool]string{true: "share", false: "enter"}[shared], "lock")
		defer tell("leave", "lock")
		return lockfile.Check(ctx)
	})
}

func (w worker) ensure() error {
	key := fmt.Sprint("key", w.random.IntN(2))
	entry, err := w.cache.Ensure(ctx, key, func(_ context.Context, dir string) error {
		tell("enter", key)
		defer tell("leave", key)
		return fill(dir, func() { tell("done", "fill") })
	})
	if err != nil {
		return err
	}
	tell("holding")
	return errors.Join(checkFilled(entry.Dir), entry.Release())
}

func (w worker) prune() error {
	_, err := w.cache.Prune(ctx, cachedir.PruneOptions{MaxBytes: 1})
	return err
}

func (w worker) sync(repo string, opts gitguard.Options) (tag string, err error) {
	tag = []string{"one", "two"}[w.random.IntN(2)]
	_, err = must(gitguard.Open(repo, opts)).Sync(ctx, gitguard.Source{URL: w.origin, Rev: tag, Force: true})
	return tag, err
}

// syncAndRead keeps others out, so that what it reads is what its Sync has left.
func (w worker) syncAndRead() error {
	return lockfile.Do(ctx, w.dir+"/read.lock", lockfile.Options{}, func(context.Context) error {
		tag, err := w.sync(w.dir+"/read", gitguard.Options{Mirrors: w.dir + "/mirrors"})
		if err != nil {
			return err
		}
		var found string
		for _, path := range must(filepath.Glob(w.dir + "/read/deep/er/*")) {
			content, _ := os.ReadFile(path)
			found += filepath.Base(path) + ":" + string(content)
		}
		if found != wantedFiles(tag)+"\n" {
			return fmt.Errorf("a false success: %s has %q", tag, found)
		}
		return nil
	})
}

// raceToSync announces each git, so that the soak sees if two Syncs overlap.
func (w worker) raceToSync() error {
	id := w.random.Int64()
	_, err := w.sync(w.dir+"/race", gitguard.Options{Mirrors: w.dir + "/mirrors", EnvFunc: func(context.Context) ([]string, error) {
		tell("git", id)
		return nil, nil
	}})
	return err
}

func (w worker) initAndPlan() error {
	runner := must(tfrun.Open(w.dir, tfrun.Options{State: statelock.Options{Policy: statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true}}}))
	root := "/root" + w.dir
	if err := os.RemoveAll(root + "/.terraform"); err != nil {
		return err
	}
	for _, command := range []string{"init", "plan"} {
		_, err := runner.Run(ctx, "state", func() *exec.Cmd { return exec.Command("terraform", "-chdir="+root, command, "-input=false") })
		if err != nil && !errors.Is(err, statelock.ErrLocked) {
			return fmt.Errorf("%s: %w", command, err)
		}
	}
	return nil
}

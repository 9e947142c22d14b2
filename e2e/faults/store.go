package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

var entryFiles = tree{"chart.tgz": lines("chart"), "values/default.yaml": "values\n"}

func storeScenarios() []scenario {
	var held string // the directory of an entry that the lab holds
	hold := func(l *lab) func() {
		entry := must(ensureEntry(context.Background(), l.site, "held"))
		held = entry.Dir
		return func() { mustDo(entry.Release()) }
	}
	heldIsWhole := func(*lab) error { return entryFiles.isAllOf(held) }
	stocked := then(publishModule, initialised(cachedir.Options{}, rootDir), storeUnused)
	return []scenario{
		{name: "ensure/fill", prepare: func(*lab) {}, first: ensure("chart")},
		{name: "ensure/held", prepare: func(*lab) {}, start: hold, first: ensure("held"), live: heldIsWhole},
		{name: "prune/unused", prepare: stocked, first: prune(), kept: isInstalled(rootDir, "one")},
		{name: "prune/then-ensure", prepare: stocked, first: prune(), next: ensure("unused"), kept: isInstalled(rootDir, "one")},
		{name: "prune/held", prepare: stocked, start: hold, first: prune(), kept: isInstalled(rootDir, "one"), live: heldIsWhole},
	}
}

func ensureEntry(ctx context.Context, s site, key string) (*cachedir.Entry, error) {
	cache, err := cachedir.Open(s.volume(cacheDir), cachedir.Options{Retry: quickRetry})
	if err != nil {
		return nil, err
	}
	return cache.Ensure(ctx, key, func(_ context.Context, dir string) (err error) {
		for path, content := range entryFiles.under(dir) {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
		}
		return err
	})
}

func ensure(key string) step {
	return step{
		durable: true,
		call: func(ctx context.Context, s site) (string, error) {
			entry, err := ensureEntry(ctx, s, key)
			if err != nil {
				return "", err
			}
			return entry.Dir, entry.Release()
		},
		holds: func(_ *lab, dir string) error { return entryFiles.isAllOf(dir) },
	}
}

// goneDir is off the volume: a root that may not be read rightly keeps its packages.
const goneDir = "../safe/gone"

// storeUnused adds an entry that nobody holds, and a package whose root is gone.
func storeUnused(l *lab) {
	ctx := context.Background()
	tree{"unused-entry": must(ensure("unused").call(ctx, l.site))}.write(l.safe())
	mustDo(tfrig.WriteRoot(l.volume(goneDir), tfrig.Requires(unusedProvider)))
	mustDo(runInit(ctx, l.site, cachedir.Options{}, goneDir))
	stored := must(filepath.Glob(l.volume(cacheDir, "_procsafe/packages", unusedProvider.Source(), "*/*/*/files")))
	tree{"unused-package": stored[0]}.write(l.safe())
	mustDo(os.RemoveAll(l.volume(goneDir)))
}

// prune leaves room for nothing, so all that is unused must go.
func prune() step {
	return step{
		call: func(ctx context.Context, s site) (string, error) {
			cache, err := cachedir.Open(s.volume(cacheDir), cachedir.Options{})
			if err != nil {
				return "", err
			}
			report, err := cache.Prune(ctx, cachedir.PruneOptions{MaxBytes: 1})
			return strings.Join(report.Removed, ", "), err
		},
		holds: func(l *lab, removed string) error {
			for _, unused := range []string{"unused-entry", "unused-package"} {
				if err := absent(must(readEntry(l.safe(unused)))); err != nil {
					return fmt.Errorf("it removed [%s], but %w", removed, err)
				}
			}
			return nil
		},
	}
}

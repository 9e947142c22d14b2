package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

const (
	// toolVariable names the terraform or tofu that the scenarios run.
	toolVariable = "PROCSAFE_FAULTS_TOOL"

	network remote = "network" // a module

	cacheDir     = "cache"
	rootDir      = "root"
	neighbourDir = "neighbour" // another root, which links into the same cache
	lockFile     = ".terraform.lock.hcl"
)

var (
	provider       = registry.Package{Name: "alpha", Version: "1.0.0", Stub: true}
	unusedProvider = registry.Package{Name: "beta", Version: "1.0.0", Stub: true}

	// An empty module is valid, and so is one that is cut at the end of a line.
	moduleFiles = map[string]tree{
		"one": {"main.tf": lines("# one") + "resource \"terraform_data\" \"one\" {}\n", "old.tf": "# old\n"},
		"two": {"main.tf": lines("# two") + "resource \"terraform_data\" \"two\" {}\n", "new.tf": "# new\n"},
	}
	localState = tree{"notes.tfstate": "the only copy\n"}
)

func initScenarios() []scenario {
	plain, shared := cachedir.Options{}, cachedir.Options{Modules: true}
	return []scenario{
		{name: "init/cold", prepare: then(publishModule, configure(rootDir, "one")), first: initialise(plain, "one"), kept: rootIsKept},
		{
			name:    "init/warm",
			prepare: then(publishModule, initialised(plain, neighbourDir), configure(rootDir, "one"), commitLockFile),
			first:   initialise(plain, "one"), kept: all(rootIsKept, lockFileIsWhole(rootDir), isInstalled(neighbourDir, "one")),
		},
		{
			name: "init/modules", prepare: then(publishModule, initialised(shared, neighbourDir), configure(rootDir, "two")),
			first: initialise(shared, "two"), kept: all(rootIsKept, isInstalled(neighbourDir, "one")),
		},
		{
			// The next init finds the record of the old ref, and what the first left in its directory.
			name:    "init/ref-and-back",
			prepare: then(publishModule, initialised(plain, rootDir), configure(rootDir, "two")),
			first:   initialise(plain, "two"), next: preceded(configure(rootDir, "one"), initialise(plain, "one")),
			kept: all(rootIsKept, lockFileIsWhole(rootDir)),
		},
	}
}

func tool() string { return os.Getenv(toolVariable) }

// publishModule also makes the reference: the result of an init with no library.
func publishModule(l *lab) {
	network.publish(l.site, "one", moduleFiles["one"])
	network.publish(l.site, "two", moduleFiles["two"])
	mustDo(tfrig.WriteRoot(l.safe("reference"), tfrig.Requires(provider)))
	must(run(l.safe("reference"), tool(), "init"))
}

func configure(root, ref string) func(*lab) {
	return func(l *lab) {
		module := fmt.Sprintf("module \"network\" {\n  source = \"git::%s?ref=%s\"\n}\n", network.url(l.site), ref)
		mustDo(tfrig.WriteRoot(l.volume(root), tfrig.Requires(provider), module))
		localState.write(l.volume(root))
	}
}

func commitLockFile(l *lab) { referenceLockFile(l).write(l.volume(rootDir)) }

func initialised(opts cachedir.Options, root string) func(*lab) {
	return then(configure(root, "one"), func(l *lab) { mustDo(runInit(context.Background(), l.site, opts, root)) })
}

func runInit(ctx context.Context, s site, opts cachedir.Options, root string) error {
	opts.Retry = quickRetry
	cache, err := cachedir.Open(s.volume(cacheDir), opts)
	if err != nil {
		return err
	}
	_, err = cache.Init(ctx, func() *exec.Cmd {
		cmd := exec.Command(tool(), "init", "-input=false", "-no-color")
		cmd.Dir = s.volume(root)
		return cmd
	})
	return err
}

func initialise(opts cachedir.Options, ref string) step {
	return step{
		durable: true,
		call:    func(ctx context.Context, s site) (string, error) { return "", runInit(ctx, s, opts, rootDir) },
		holds:   func(l *lab, _ string) error { return isInstalled(rootDir, ref)(l) },
	}
}

func preceded(before func(*lab), s step) step {
	s.before = before
	return s
}

// isInstalled checks all that a plan reads: the module, the provider and the lock file.
func isInstalled(root, ref string) func(*lab) error {
	return all(lockFileIsWhole(root), providerIsWhole(root), func(l *lab) error {
		var manifest struct{ Modules []struct{ Key, Dir string } }
		data, err := os.ReadFile(l.volume(root, ".terraform/modules/modules.json"))
		if err := errors.Join(err, json.Unmarshal(data, &manifest)); err != nil {
			return fmt.Errorf("modules.json of %s: %w", root, err)
		}
		for _, module := range manifest.Modules {
			if module.Key == "network" {
				return moduleFiles[ref].isAllOf(l.volume(root, module.Dir))
			}
		}
		return fmt.Errorf("modules.json of %s lacks the module", root)
	})
}

func providerIsWhole(root string) func(*lab) error {
	dir := filepath.Join(".terraform/providers", provider.Source(), provider.Version, registry.Native)
	return func(l *lab) error { return must(readTree(l.safe("reference", dir))).isAllOf(l.volume(root, dir)) }
}

func referenceLockFile(l *lab) tree {
	return tree{lockFile: must(readEntry(l.safe("reference", lockFile)))}
}

func lockFileIsWhole(root string) func(*lab) error {
	return func(l *lab) error { return referenceLockFile(l).isIn(l.volume(root)) }
}

func rootIsKept(l *lab) error { return localState.isIn(l.volume(rootDir)) }

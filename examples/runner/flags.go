package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock"
)

type config struct {
	repo, rev            string
	data, cache, journal string
	tool                 string
	parallel             int
	timeout              time.Duration
	policy               statelock.Policy
	roots                []string
}

func parseFlags(args []string) (config, error) {
	var cfg config
	flags := flag.NewFlagSet("runner", flag.ContinueOnError)
	flags.StringVar(&cfg.repo, "repo", "", "the repository's `URL` or path (required)")
	flags.StringVar(&cfg.rev, "rev", "HEAD", "the branch, tag, commit or `ref` to plan")
	flags.StringVar(&cfg.data, "data", "", "this runner's `directory`; edits in its folder \"checkout\" are discarded (required)")
	flags.StringVar(&cfg.cache, "cache", "", "the plugin cache `directory`, which runners can share (default DATA/cache)")
	flags.StringVar(&cfg.journal, "journal", "", "the run journal's `directory`; share it among all runners of one user and host (default DATA/journal)")
	flags.StringVar(&cfg.tool, "tool", "terraform", "the `program` to run: terraform, tofu, or a path to either")
	flags.IntVar(&cfg.parallel, "parallel", 8, "how many roots run at a time")
	flags.DurationVar(&cfg.timeout, "timeout", 10*time.Minute, "the limit for each git, init and plan command; 0: none")
	flags.TextVar(&cfg.policy.ForceUnlock, "force-unlock", statelock.No, "the `mode` for a held state lock: no, yes (release -lock-id) or auto (release a dead run's)")
	flags.StringVar(&cfg.policy.LockIdentifier, "lock-id", "", "the `ID` of the lock that -force-unlock yes releases")
	flags.BoolVar(&cfg.policy.AllowRacy, "allow-racy", false, "also release on backends that cannot check the ID and release in one step (s3, http)")
	flags.SetOutput(io.Discard) // main reports an error in one line

	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Println("usage: runner -repo URL -rev REV -data DIR [flags] [ROOT...]")
		flags.SetOutput(os.Stdout)
		flags.PrintDefaults()
	}
	if err != nil {
		return cfg, err
	}
	cfg.roots = flags.Args()
	if cfg.cache == "" {
		cfg.cache = filepath.Join(cfg.data, "cache")
	}
	if cfg.journal == "" {
		cfg.journal = filepath.Join(cfg.data, "journal")
	}
	return cfg, cfg.check()
}

func (cfg config) check() error {
	for _, root := range cfg.roots {
		if strings.HasPrefix(root, "-") {
			return fmt.Errorf("%s follows a root: put flags first, or write ./%[1]s for a root", root)
		}
		if !filepath.IsLocal(root) {
			return fmt.Errorf("root %q must be a relative path inside the repository", root)
		}
	}
	switch {
	case cfg.repo == "" || cfg.data == "":
		return errors.New("-repo and -data are required")
	case cfg.parallel < 1:
		return errors.New("-parallel must be at least 1")
	case cfg.timeout < 0:
		return errors.New("-timeout must not be negative")
	case (cfg.policy.ForceUnlock == statelock.Yes) != (cfg.policy.LockIdentifier != ""):
		return errors.New("-force-unlock yes and -lock-id go together")
	}
	return nil
}

package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

var pruneCommand = command{
	name:    "prune",
	summary: "Remove what is long unused from the cache and the journal",
	details: "It is safe beside running commands, and keeps every provider that a workspace links to.\n" +
		"With no limit it removes only what killed commands left.",
	example: "procsafe prune -max-size 10GiB -unused-for 720h -dry-run",
	define: func(flags *flag.FlagSet) action {
		var opts cachedir.PruneOptions
		flags.Func("max-size", "remove the least recently used until the cache is no larger than this `size`",
			func(text string) (err error) {
				opts.MaxBytes, err = parseLimit(text)
				return err
			})
		durationFlag(flags, &opts.UnusedFor, "unused-for", "remove what has been unused for this `duration`, states in the journal too")
		durationFlag(flags, &opts.OtherHostsFor, "other-hosts-for",
			"keep the providers of another host's workspaces for this `duration` (default 336h)")
		flags.BoolVar(&opts.DryRun, "dry-run", false, "say what would go, and remove nothing")
		return func(ctx context.Context, _ []string, stderr screen) (report, error) { return prune(ctx, opts, stderr) }
	},
}

type pruneReport struct {
	DryRun     bool     `json:"dry_run"`
	Removed    []string `json:"removed"`
	States     []string `json:"states"`
	FreedBytes byteSize `json:"freed_bytes"`
	KeptBytes  byteSize `json:"kept_bytes"`
}

func prune(ctx context.Context, opts cachedir.PruneOptions, stderr screen) (report, error) {
	runner, err := openSharedRunner(tfrun.Options{Logger: slog.New(newNotices(stderr))})
	if err != nil {
		return nil, err
	}
	cache, cacheErr := runner.Cache().Prune(ctx, opts)
	states, err := runner.Guard().Prune(ctx, statelock.PruneOptions{UnusedFor: opts.UnusedFor, DryRun: opts.DryRun})
	return pruneReport{
		DryRun: opts.DryRun, Removed: append([]string{}, cache.Removed...), States: append([]string{}, states...),
		FreedBytes: byteSize(cache.FreedBytes), KeptBytes: byteSize(cache.KeptBytes),
	}, errors.Join(cacheErr, err)
}

func (r pruneReport) print(s screen) {
	removed, freed := "REMOVED", "Freed "
	if r.DryRun {
		removed, freed = "WOULD REMOVE", "Would free "
	}
	from := func(place string) func(string) []string {
		return func(name string) []string { return []string{place, name} }
	}
	s.section("", "Nothing to remove.", []string{"FROM", removed},
		append(rows(r.Removed, from("cache")), rows(r.States, from("journal"))...))
	s.line(freed, r.FreedBytes.String(), "; the cache keeps ", r.KeptBytes.String(), ".")
}

package cachedir

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/cachedir/internal/versions"
	"github.com/procsafe/procsafe/internal/providerlock"
)

// spareVersions are seeded for a range of versions. The tool takes the newest,
// unless that is a prerelease or has been withdrawn.
const spareVersions = 4

// A seed is a stored package that the tool will accept from its stage. One that
// it rejects would be downloaded over, through the link.
type seed struct {
	store.Package
	before  []string       // its hashes in the lock file
	lessons []store.Lesson // what a real install would add to them, if anything
}

// unlocked seeds are taken unverified, and checked after the init.
func (s seed) unlocked() bool { return len(s.before) == 0 }

func (a *attempt) upgrading() bool { return a.inv.Bool("upgrade", false) }

// shares reports whether what this init downloads can go into the store.
func (a *attempt) shares() bool { return a.settings.Private == "" }

func (a *attempt) replays() bool {
	return a.shares() && !a.opts.NoReplay && a.inv.Value("lockfile") == "" && a.ws.restorable()
}

// survey finds the seeds, and what the init would have to fetch. It needs the
// prune lock.
func (a *attempt) survey(ctx context.Context) (seeds []seed, wants []want) {
	if !a.ws.readable || a.settings.Key == "" {
		return nil, nil
	}
	foreseen := map[string]bool{}
	for _, need := range a.forecast.list(a.ws.before, a.upgrading()) {
		foreseen[need.name] = true
		var found []seed
		for _, address := range tfconfig.Addresses(need.name) {
			found = append(found, a.seedsFor(ctx, address, need)...)
		}
		seeds = append(seeds, found...)
		if wanted, ok := a.wantFor(need, found); ok {
			wants = append(wants, wanted)
		}
	}
	if a.forecast.open && a.replays() {
		for _, address := range a.store.Addresses() {
			if !foreseen[tfconfig.Name(address)] {
				seeds = append(seeds, a.seedsFor(ctx, address, need{})...)
			}
		}
		wants = append(wants, a.wantsForModules()...)
	}
	return seeds, slices.DeleteFunc(wants, func(w want) bool { return a.store.MarkedSince(w.mark, a.arrived) })
}

func (a *attempt) seedsFor(ctx context.Context, address string, need need) (seeds []seed) {
	candidates := []string{need.exact}
	if need.exact == "" {
		candidates = versions.Parse(need.constraints).Select(a.store.Versions(address))
	}
	for _, version := range candidates {
		if len(seeds) == spareVersions && !a.forecast.open {
			break
		}
		if found, ok := a.seedFor(ctx, store.Slot{Address: address, Version: version, Platform: store.Platform}); ok {
			seeds = append(seeds, found)
		}
	}
	return seeds
}

// seedFor prefers a package that the lock file names, and then the latest lesson.
func (a *attempt) seedFor(ctx context.Context, slot store.Slot) (best seed, ok bool) {
	before := a.ws.before.HashesOf(slot.Address, slot.Version)
	var latest time.Time
	for _, pkg := range a.store.Packages(slot) {
		lessons, learnt := a.lessonsFor(pkg, before)
		if slices.Contains(before, pkg.Digest.H1()) {
			if a.ws.has(slot) {
				lessons = nil // a plain init installs nothing, and so adds nothing
			}
			return seed{pkg, before, lessons}, a.store.Sound(ctx, pkg)
		}
		if len(lessons) > 0 && learnt.After(latest) {
			best, latest = seed{pkg, before, lessons}, learnt
		}
	}
	return best, !latest.IsZero() && a.store.Sound(ctx, best.Package)
}

func (a *attempt) lessonsFor(pkg store.Package, before []string) ([]store.Lesson, time.Time) {
	if !a.replays() {
		return nil, time.Time{}
	}
	// A zip that matched some of the hashes matches all of them together.
	for _, taught := range slices.CompactFunc([][]string{before, zipHashes(before), nil}, slices.Equal) {
		lessons, learnt := a.store.Lessons(pkg, a.settings.Key, taught)
		lessons = slices.DeleteFunc(lessons, func(lesson store.Lesson) bool {
			vouched := len(taught) > 0 || len(before) == 0 || vouches(before, lesson.Added, pkg.Digest.H1())
			return a.isOtherTools(lesson) || !vouched || len(providerlock.Without(lesson.Added, before)) == 0
		})
		if len(lessons) > 0 {
			return lessons, learnt
		}
	}
	return nil, time.Time{}
}

// vouches reports whether a lock file's hashes would let a package be installed
// for which a real install recorded those others: they have its h1, or every
// zh, one of which is its zip's.
func vouches(hashes, recorded []string, h1 string) bool {
	zips := zipHashes(recorded)
	return slices.Contains(hashes, h1) || len(zips) > 0 && len(providerlock.Without(zips, hashes)) == 0
}

func zipHashes(hashes []string) []string {
	return slices.DeleteFunc(slices.Clone(hashes), func(hash string) bool { return !strings.HasPrefix(hash, "zh:") })
}

// isOtherTools reports a lesson that is known not to be this tool's. Terraform
// and OpenTofu check and record different hashes.
func (a *attempt) isOtherTools(lesson store.Lesson) bool {
	if a.toolName != nil {
		return lesson.Tool != *a.toolName
	}
	program := a.tool.program()
	guess := guessTool(program)
	return guess != "" && lesson.Tool != guess && lesson.Program != program
}

// guessTool reads a name such as terraform1.5.7. It returns "" for any other.
func guessTool(program string) string {
	for _, name := range []string{"tofu", "terraform"} {
		if strings.HasPrefix(program, name) {
			return name
		}
	}
	return ""
}

// plant links the seeds into the stage, and readies the workspace for them.
// What cannot be done costs only a download. It needs the prune lock.
func (a *attempt) plant(ctx context.Context, seeds []seed) {
	for _, seed := range seeds {
		if err := link(a.store.Files(seed.Package), seed.In(a.stage())); err != nil {
			a.log.WarnContext(ctx, "could not offer a cached provider", "provider", seed.String(), "error", err)
			continue
		}
		a.seeds = append(a.seeds, seed)
	}
	if err := a.prime(); err != nil {
		a.log.WarnContext(ctx, "could not add remembered hashes to the lock file", "error", err)
		a.seeds = slices.DeleteFunc(a.seeds, func(s seed) bool { return s.primes() && os.Remove(s.In(a.stage())) == nil })
	}
	if a.changesNothing() {
		// The tool hashes an installed provider once, and a cached one three times.
		for _, seed := range a.seeds {
			if !a.ws.has(seed.Slot) {
				_ = link(a.store.Files(seed.Package), seed.In(a.ws.providers)) // or else the tool makes it
			}
		}
	}
}

func (s seed) primes() bool { return !s.unlocked() && len(s.lessons) > 0 }

// prime adds the h1 of each replayed seed to its entry, for the tool to verify
// the package against. It goes in twice: the tool then finds the entry changed
// and rewrites the file as it would have anyway, with the current constraints.
func (a *attempt) prime() error {
	lists := map[string][]string{}
	for _, seed := range a.seeds {
		if !seed.primes() {
			continue
		}
		lists[seed.Address] = append(slices.Clone(seed.before), seed.Digest.H1(), seed.Digest.H1())
		if !a.ws.hasOwn(seed.Slot) {
			_ = os.Remove(seed.In(a.ws.providers)) // an installed provider's constraints are not updated
		}
	}
	if len(lists) == 0 {
		return nil
	}
	a.ws.primed = a.ws.before.WithHashes(lists)
	return a.ws.writeLock(a.ws.primed)
}

// changesNothing reports whether the lock file is expected to stay as it is.
// When Terraform rewrites it, an installed provider keeps its old constraints.
func (a *attempt) changesNothing() bool {
	locked := len(a.ws.before.Entries)
	if a.upgrading() || len(a.forecast.config.Unread) > 0 || len(a.seeds) != locked || len(a.forecast.needs) != locked {
		return false
	}
	return !slices.ContainsFunc(a.seeds, func(s seed) bool {
		_, needed := a.forecast.needs[tfconfig.Name(s.Address)]
		return !needed || len(s.lessons) > 0 || a.ws.before.Entries[s.Address].Disordered
	})
}

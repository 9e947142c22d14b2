package checkout

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// ownPatterns begins a pattern file that a Sync wrote. A person's is left alone under Keep.
const ownPatterns = "# procsafe\n"

// A Cone is the directories to check out, as in git's cone mode. Nil is the whole tree.
type Cone []string

func (c Cone) holds(file string) bool {
	parent := path.Dir(file)
	return c == nil || parent == "." || slices.ContainsFunc(c, func(dir string) bool { return clash(dir, parent) })
}

// patterns returns what git sparse-checkout set would write. That command is
// not used, since it deletes ignored files, such as a state, that leave the cone.
func (c Cone) patterns() string {
	if c == nil {
		return ownPatterns + "/*\n"
	}
	lines := map[string]string{}
	for _, dir := range c {
		if slices.ContainsFunc(c, func(other string) bool { return isBelow(other, dir) }) {
			continue
		}
		lines[dir] = "/" + literalPattern(dir) + "/\n"
		for parent := path.Dir(dir); parent != "."; parent = path.Dir(parent) {
			lines[parent] = "/" + literalPattern(parent) + "/\n!/" + literalPattern(parent) + "/*/\n"
		}
	}
	patterns := ownPatterns + "/*\n!/*/\n"
	for _, dir := range slices.Sorted(maps.Keys(lines)) {
		patterns += lines[dir]
	}
	return patterns
}

// parseCone is the reverse of [Cone.patterns].
func parseCone(patterns string) (c Cone) {
	_, dirs, isCone := strings.Cut(patterns, "/*\n!/*/\n")
	if !isCone {
		return nil
	}
	c = Cone{}
	for line := range strings.Lines(dirs) {
		switch line = strings.TrimSuffix(line, "\n"); {
		case strings.HasPrefix(line, "!/") && strings.HasSuffix(line, "/*/"):
		case !strings.HasPrefix(line, "/") || !strings.HasSuffix(line, "/"):
			return nil
		case !strings.Contains(dirs, "!"+line+"*/\n"):
			c = append(c, strings.NewReplacer(`\\`, `\`, `\`, "").Replace(strings.Trim(line, "/")))
		}
	}
	return c
}

// wasOutsideCone tells a path that the patterns have left out from one that a person has flagged as skip-worktree.
func (s situation) wasOutsideCone(name string) bool {
	isOn := s.sparse.wasOn && s.config.last("core.sparsecheckout") != "false"
	isUnknown := s.sparse.old == nil || s.mayHaveOtherCone()
	return s.index[name].Skipped && isOn && (isUnknown || !s.sparse.old.holds(name))
}

// mayHaveOtherCone reports a stopped run that may have stored its patterns, and not applied them.
func (s situation) mayHaveOtherCone() bool {
	return slices.ContainsFunc(s.stops, func(run stop) bool { return !run.sameCone })
}

func literalPattern(name string) string {
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(name)
}

func (t Tree) patternFile() string { return filepath.Join(t.Git, "info", "sparse-checkout") }

// A sparseness is what a checkout does about sparse patterns.
type sparseness struct {
	cone    Cone
	managed bool // the Sync says what is checked out; else git's config does
	changes bool

	wasOn     bool // there are patterns already
	isPersons bool // they stay, and git alone knows what they hold
	old       Cone // nil unless they are those of a cone
}

func planSparseness(t Tree, cone Cone) (sparseness, error) {
	stored, err := disk.ReadLimited(t.patternFile(), recordLimit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sparseness{}, err
	}
	s := sparseness{cone: cone, wasOn: err == nil, old: parseCone(string(stored))}
	s.isPersons = s.wasOn && cone == nil && t.Mode == Keep && !strings.HasPrefix(string(stored), ownPatterns)
	s.managed = cone != nil || s.wasOn && !s.isPersons
	s.changes = s.managed && (cone == nil || string(stored) != cone.patterns())
	return s, nil
}

// apply stores the patterns, which the checkout then carries out.
func (s sparseness) apply(ctx context.Context, t Tree) error {
	if s.changes {
		if err := os.MkdirAll(filepath.Dir(t.patternFile()), 0o777); err != nil {
			return err
		}
		if err := disk.Replace(t.patternFile(), []byte(s.cone.patterns()), 0o666); err != nil {
			return err
		}
	}
	if !s.managed || t.config.last("core.sparsecheckout") == "true" && t.config.last("core.sparsecheckoutcone") == "true" {
		return nil
	}
	// git sparse-checkout writes to the second file, which wins.
	file := t.configFile()
	if own := filepath.Join(t.Git, "config.worktree"); disk.Exists(own) {
		file = own
	}
	config, err := readSettings(ctx, t, file)
	for _, key := range []string{"core.sparsecheckout", "core.sparsecheckoutcone"} {
		if err == nil && config.last(key) != "true" {
			_, err = t.git(ctx, "config", "--file", file, "--replace-all", key, "true")
		}
	}
	return err
}

// finish ends a sparse checkout that has been widened to the whole tree. Git
// ignores core.sparseCheckout without the file, and other work trees may need it.
func (s sparseness) finish(t Tree) error {
	if s.managed && s.cone == nil {
		return os.Remove(t.patternFile())
	}
	return nil
}

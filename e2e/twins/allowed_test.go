package twins

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/tfrun"
)

// allowed has, for each row of docs/differences.md that stories meet, the differences that the row covers.
var allowed = map[string]func(*scene, difference) bool{
	"Progress lines": func(s *scene, d difference) bool {
		return s.is("init") && d.what == output && providerProgress.MatchString(d.plain+d.ours)
	},
	"Provider files": func(_ *scene, d difference) bool {
		return strings.HasSuffix(d.what, "/"+registry.Native+".lock")
	},
	"Warning behind a mirror": func(s *scene, d difference) bool {
		provider := warnedOf.FindStringSubmatch(d.plain)
		return s.is("init") && d.what == output && d.ours == "" && provider != nil && strings.Contains(s.before[s.workspace.name+"/"+lockFile], provider[1])
	},
	"Git's path": func(s *scene, d difference) bool {
		has := func(stdout string) bool {
			return slices.Contains(records(gitPath.ReplaceAllString(stdout, "")), gitPath.ReplaceAllString(d.plain+d.ours, ""))
		}
		return s.is("init") && d.what == output && gitPath.MatchString(d.plain+d.ours) && has(s.plain.stdout) && has(s.ours.stdout)
	},
	"Retry": func(s *scene, d difference) bool {
		if !s.is("init") || d.what != output || d.plain != "" {
			return false
		}
		if !slices.Contains(s.args, "-json") {
			return s.retried || s.ours.code != 0
		}
		// The plain world's user has tried again too, and did not see twice what the first attempt got done.
		return slices.Contains(records(s.firstTry), d.ours) && !slices.Contains(records(s.plain.stdout), d.ours) &&
			strings.HasPrefix(d.ours, `{"@level":"info"`)
	},
	"Offline init": func(s *scene, d difference) bool {
		return s.is("init") && s.registryDown && s.plain.code == 1 && s.ours.code == 0 && s.keptLocked(lockedVersion) &&
			!slices.Contains(s.args, "-upgrade") && !isModule(d.kind())
	},
	"Republished release": func(s *scene, d difference) bool {
		return s.is("init") && refusesChecksum.MatchString(s.plain.stdout+s.plain.stderr) && s.ours.code == 0 &&
			s.keptLocked(lockedHash) && !isModule(d.kind())
	},
	"Skipped init": func(s *scene, d difference) bool {
		// No file may differ, and the plain tool may fail only where it asks the registry.
		agrees := s.plain.code == 0 || registryFailure.MatchString(s.plain.stderr)
		return s.is("init") && strings.HasPrefix(s.ours.stdout, "procsafe: init skipped") && s.ours.code == 0 && agrees &&
			(d.what == output || d.what == exitCode)
	},
	"Kept module": func(s *scene, d difference) bool {
		if !s.is("init", "get") || s.plain.code == 0 || s.ours.code == 0 || !isModule(d.kind()) {
			return false
		}
		if d.kind() == manifest { // we add only records that were there before
			return hasRecords(d.ours, d.plain) && hasRecords(d.plain+"\n"+s.before[d.what], d.ours)
		}
		if s.isPartial(s.plain.files, d.kind()) {
			return s.untouched(d.kind())
		}
		// The tool has overwritten it, and has recorded nothing.
		return len(s.of(s.ours.files, d.kind())) == 0 && maps.Equal(s.of(s.before, manifest), s.of(s.plain.files, manifest))
	},
	"Killed init": func(s *scene, d difference) bool {
		if s.plain.code != killed || s.ours.code != killed {
			return false
		}
		if d.kind() == lockFile {
			return h1Line.ReplaceAllString(d.plain, "") == h1Line.ReplaceAllString(d.ours, "")
		}
		// Terraform installs modules in no fixed order, so the kill finds others done in each world.
		isNew := isModule(d.kind()) && d.kind() != manifest && len(s.of(s.before, d.kind())) == 0
		return isNew || s.isPartial(s.plain.files, d.kind()) || d.kind() == "providers" || strings.HasPrefix(d.what, "plugins/")
	},
	"Unfinished workspace": func(s *scene, d difference) bool {
		return s.refusedAsUnfinished() && (d.what == exitCode || d.what == output)
	},
	"Mended module": func(s *scene, d difference) bool {
		if !s.is("init", "get") || !slices.ContainsFunc(s.workspace.written, isModule) {
			return false
		}
		if d.what == output && moduleProgress.MatchString(d.plain+d.ours) {
			return true
		}
		if isModule(d.kind()) && d.kind() != manifest && d.plain != absent {
			return slices.Contains(s.workspace.written, d.kind()) && (s.ours.code != 0 || !s.isPartial(s.ours.files, d.kind()))
		}
		// Anything else may follow from what a module holds, but only if the worlds do hold different ones.
		return slices.ContainsFunc(compareFiles(s.plain.files, s.ours.files), func(d difference) bool { return isModule(d.kind()) })
	},
}

const manifest = "modules/modules.json"

func isModule(part string) bool { return strings.HasPrefix(part, "modules/") }

func hasRecords(text, lines string) bool {
	split := func(text string) []string { return manifestRecord.FindAllString(text, -1) }
	return !slices.ContainsFunc(split(lines), func(line string) bool { return !slices.Contains(split(text), line) })
}

var warnedOf = regexp.MustCompile(`^(?:│ )?\s*- (registry\.\S+)$`)

var registryFailure = regexp.MustCompile(`Failed to (query available|resolve) provider packages`)

var gitPath = regexp.MustCompile(`/\S+/git exited with`)

var moduleProgress = regexp.MustCompile(`^(\{"@level":"info","@message":")?(Downloading git::|- [\w.]+ in )`)

// providerProgress matches the lines that say where a provider came from.
var providerProgress = regexp.MustCompile(`^(\{"@level":"info","@message":")?(- )?(` + strings.Join([]string{
	`Install(ing|ed) (provider version: )?registry\.`, `Using (previously-installed )?registry\.`,
	`registry\.\S+ ?v?[\d.]*: Using `, `Detected previously-installed `,
	`(\\n)?(Partner and community p|P)roviders are signed by`, `If you'd like to know more about provider signing`,
	`https://\S+/signing/?$`,
}, "|") + `)`)

// excuse returns the differences that no row allows, and the rows that allowed the others.
func excuse(s *scene, differences []difference) (left []difference, rows []string) {
	names := slices.Sorted(maps.Keys(allowed))
	for _, d := range differences {
		if i := slices.IndexFunc(names, func(name string) bool { return allowed[name](s, d) }); i >= 0 {
			rows = append(rows, names[i])
		} else {
			left = append(left, d)
		}
	}
	if s.retried {
		rows = append(rows, "Retry")
	}
	return left, slices.Compact(slices.Sorted(slices.Values(rows)))
}

func (s *scene) refusedAsUnfinished() bool {
	return s.workspace.unfinished && len(s.args) > 0 && !s.is("init", "get") && s.ours.code == 1 &&
		strings.Contains(s.ours.stderr, tfrun.ErrUnfinished.Error())
}

// of returns the files of one part of the step's workspace.
func (s *scene) of(all files, part string) files {
	found := files{}
	for name, text := range all {
		if strings.HasPrefix(name, s.workspace.name+"/") && partOf(name) == part {
			found[name] = text
		}
	}
	return found
}

// untouched reports whether our world still has the part as it was before the step.
func (s *scene) untouched(part string) bool {
	before := s.of(s.before, part)
	return len(before) > 0 && maps.Equal(before, s.of(s.ours.files, part))
}

// isPartial reports whether the part is a module that lacks its configuration.
func (s *scene) isPartial(all files, part string) bool {
	return isModule(part) && part != manifest && !slices.ContainsFunc(slices.Collect(maps.Keys(s.of(all, part))),
		func(name string) bool { return strings.HasSuffix(name, part+"/main.tf") })
}

var (
	refusesChecksum = regexp.MustCompile(`checksums\s+previously\s+recorded`)
	lockedVersion   = regexp.MustCompile(`provider "[^"]+" \{\s+version += "[^"]+"`)
	h1Line          = regexp.MustCompile(`(?m)^ *"h1:.*\n`)
	lockedHash      = regexp.MustCompile(`"h1:[^"]+"`)
)

// keptLocked reports whether all that matches in our lock file was there before the step.
func (s *scene) keptLocked(pattern *regexp.Regexp) bool {
	name := s.workspace.name + "/" + lockFile
	before := pattern.FindAllString(s.before[name], -1)
	return !slices.ContainsFunc(pattern.FindAllString(s.ours.files[name], -1), func(entry string) bool {
		return !slices.Contains(before, entry)
	})
}

func TestTheManualHasTheSameRows(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.RepoRoot(), "docs", "differences.md"))
	require.NoError(t, err)
	var marked []string
	for _, row := range regexp.MustCompile(`(?m)^\| ([^|]+) \|.*\| yes \|$`).FindAllSubmatch(page, -1) {
		marked = append(marked, string(row[1]))
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(allowed)), marked)
}

package twins

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// files maps a path to its content, without what no two runs have in common.
type files map[string]string

const (
	absent    = ""
	directory = "(a directory)"

	exitCode = "exit code"
	output   = "output"
)

// A difference is in the exitCode, in one line of the output, or in the file at a path.
type difference struct{ what, plain, ours string }

// kind is what differs, whichever workspace it is in.
func (d difference) kind() string { return partOf(d.what) }

// part matches the path of a module, or of all providers, without the data directory.
var part = regexp.MustCompile(`^w\d+/[^/]+/(modules/[^/]+|providers)`)

// partOf names what a file belongs to: "modules/KEY", "providers", or else the file itself.
func partOf(file string) string {
	if match := part.FindStringSubmatch(file); match != nil {
		return match[1]
	}
	return path.Base(file)
}

func (s *scene) differences() (all []difference) {
	if s.plain.code != s.ours.code {
		all = append(all, difference{exitCode, fmt.Sprint(s.plain.code), fmt.Sprint(s.ours.code)})
	}
	all = append(all, compareFiles(s.plain.files, s.ours.files)...)
	if s.plain.code == killed && s.ours.code == killed {
		return all // how much of the output got out is chance
	}
	// The tools work in parallel, so the order of lines is chance too.
	surplus := map[string]int{}
	for _, line := range records(s.plain.stdout) {
		surplus[line]--
	}
	for _, line := range records(s.ours.stdout) {
		surplus[line]++
	}
	for _, line := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[line] < 0 {
			all = append(all, difference{what: output, plain: line})
		} else if surplus[line] > 0 {
			all = append(all, difference{what: output, ours: line})
		}
	}
	return all
}

func compareFiles(plain, ours files) (all []difference) {
	both := files{}
	maps.Copy(both, plain)
	maps.Copy(both, ours)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if plain[name] != ours[name] {
			all = append(all, difference{name, plain[name], ours[name]})
		}
	}
	return all
}

// chance matches what differs between two runs of the plain tool: identifiers, times, temporary names and colours.
var chance = regexp.MustCompile(strings.Join([]string{
	`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
	`\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)`,
	`"serial": \d+,`, // it counts the writes, of which an apply makes more when it is slow
	`"elapsed_seconds": ?\d+`, `after \d+s`,
	regexp.QuoteMeta(os.TempDir()) + `/tf\d+(/tmp/[\w.-]+)?`,
	`\x1b\[\d+m`,
}, "|"))

// records returns the lines of an output. One that is JSON has its keys in order.
func records(stdout string) (lines []string) {
	for line := range strings.Lines(chance.ReplaceAllStringFunc(stdout, func(match string) string {
		return map[bool]string{true: `"elapsed_seconds":0`}[strings.HasPrefix(match, `"`)]
	})) {
		var record map[string]json.RawMessage
		if json.Unmarshal([]byte(line), &record) == nil {
			delete(record, "relevant_attributes") // a set, in any order
			line = string(must(json.Marshal(record)))
		}
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// snapshot reads every file as the tool would, through links.
func (w *world) snapshot() files {
	all := files{}
	var visit func(name string)
	visit = func(name string) {
		info, err := os.Stat(w.path(name))
		switch base := path.Base(name); {
		case base == ".git" || strings.Contains(base, "procsafe") && base != "registry.procsafe.test":
		case err != nil:
			all[name] = "(a link to nothing)"
		case info.IsDir():
			// To the tool, an empty module is not a missing one.
			if path.Base(path.Dir(name)) == "modules" {
				all[name] = directory
			}
			for _, entry := range must(os.ReadDir(w.path(name))) {
				visit(path.Join(name, entry.Name()))
			}
		case base == planFile:
			all[name] = "(a plan)" // compared by what show prints, when it is made
		default:
			text := chance.ReplaceAllString(string(must(os.ReadFile(w.path(name)))), "")
			if base == "modules.json" {
				text = strings.Join(slices.Sorted(slices.Values(manifestRecord.FindAllString(text, -1))), "\n")
			}
			all[name] = map[bool]string{true: "program: ", false: "file: "}[info.Mode()&0o100 != 0] + text
		}
	}
	visit(".")
	return all
}

var manifestRecord = regexp.MustCompile(`\{"Key"[^}]*\}`)

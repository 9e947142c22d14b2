package moduledir

import (
	"cmp"
	"encoding/json"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/hclscan"
)

// A call is a module block. Its Source is "" if that is not a plain string.
type call struct{ Source, Version string }

// forecast says which of the recorded modules the tool may write, by the tool's own rules.
func (in *Install) forecast(records []record) (modules []module) {
	for _, rec := range records {
		modules = append(modules, module{record: rec})
	}
	if !in.inv.Bool("get", true) {
		return modules
	}
	slices.SortFunc(modules, func(a, b module) int { return cmp.Compare(a.Key, b.Key) }) // callers first
	byKey, calls := map[string]module{"": {record: record{Dir: "."}}}, map[string]map[string]call{}
	for i := range modules {
		m := &modules[i]
		if !m.hasDirectory() {
			continue
		}
		dot := strings.LastIndex(m.Key, ".")
		caller, hasCaller := byKey[m.Key[:max(dot, 0)]]
		if hasCaller && calls[caller.Dir] == nil {
			calls[caller.Dir] = readCalls(in.resolve(caller.Dir))
		}
		called := calls[caller.Dir][m.Key[dot+1:]]
		m.Outdated = caller.Outdated || called.Source != "" && !called.accepts(m.record)
		m.AtRisk = upgrades(in.inv) || m.Outdated || caller.AtRisk || called.Source == "" || !exists(in.resolve(m.Dir))
		m.Present = exists(in.path(m.Key))
		byKey[m.Key] = *m
	}
	return modules
}

func (in *Install) resolve(dir string) string {
	if filepath.IsAbs(dir) {
		return dir
	}
	return filepath.Join(in.inv.Dir, dir)
}

var configFile = regexp.MustCompile(`^(?:[^.].*?(_override)?)\.(?:tf|tofu)(\.json)?$`)

// readCalls returns the module blocks that it can read in dir, by name.
func readCalls(dir string) map[string]call {
	calls, overrides := map[string]call{}, map[string]call{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		match := configFile.FindStringSubmatch(entry.Name())
		if match == nil {
			continue
		}
		into := calls
		if match[1] != "" || strings.HasPrefix(entry.Name(), "override.") {
			into = overrides
		}
		text, _ := bounded.ReadFile(filepath.Join(dir, entry.Name()), sizeLimit)
		if match[2] != "" {
			_ = json.Unmarshal(text, &struct{ Module map[string]call }{into})
		} else {
			readBlocks(string(text), into)
		}
	}
	for name, over := range overrides {
		calls[name] = call{cmp.Or(over.Source, calls[name].Source), cmp.Or(over.Version, calls[name].Version)}
	}
	return calls
}

func readBlocks(text string, into map[string]call) {
	blocks, _ := hclscan.File(text).Items()
	for _, block := range blocks {
		if block.Name != "module" || len(block.Labels) == 0 {
			continue
		}
		var found call
		known := true
		items, _ := block.Value.Items()
		for _, item := range items {
			if field := map[string]*string{"source": &found.Source, "version": &found.Version}[item.Name]; field != nil {
				value, isString := item.Value.Literal()
				*field, known = value, known && isString
			}
		}
		if known {
			into[block.Labels[0]] = found
		}
	}
}

// accepts reports that the record is of the module which the block asks for.
func (c call) accepts(rec record) bool {
	return spellOut(c.Source) == spellOut(rec.Source) && (c.Version == "" || allows(c.Version, rec.Version))
}

// shorthands are the sources that the tool records in another form.
var shorthands = []struct {
	short *regexp.Regexp
	long  string
}{
	{regexp.MustCompile(`^(?:git::)?((?:github\.com|bitbucket\.org)/[^/]+/[^/]+?)(?:\.git)?$`), "git::https://$1.git"},
	{regexp.MustCompile(`^(?:git::)?((?:github\.com|bitbucket\.org)/[^/]+/[^/]+?)(?:\.git)?/+(.+)$`), "git::https://$1.git//$2"},
	{regexp.MustCompile(`^(?:git::)?(git@[^:/]+):/?(.+)$`), "git::ssh://$1/$2"},
	{regexp.MustCompile(`^registry\.(?:terraform\.io|opentofu\.org)/`), ""},
	{regexp.MustCompile(`^(\w+::)?/`), "${1}file:///"},
}

func spellOut(source string) string {
	if strings.HasPrefix(source, ".") {
		return path.Clean(strings.ReplaceAll(source, `\`, "/"))
	}
	address, query, _ := strings.Cut(source, "?")
	for _, form := range shorthands {
		address = form.short.ReplaceAllString(address, form.long)
	}
	if values, err := url.ParseQuery(query); err == nil {
		query = values.Encode()
	}
	return strings.TrimSuffix(address, "/") + "?" + query
}

var constraint = regexp.MustCompile(`^\s*(~>|[<>!]?=|[<>]|)\s*v?(\S+)\s*$`)

// allows reports that the version meets all of the constraints. A pre-release meets only its own name.
func allows(constraints, version string) bool {
	have, _ := numbers(version)
	for text := range strings.SplitSeq(constraints, ",") {
		match := constraint.FindStringSubmatch(text)
		if match == nil {
			return false
		} else if match[2] == version && (match[1] == "" || match[1] == "=") {
			continue
		}
		want, given := numbers(match[2])
		if have == nil || want == nil {
			return false
		}
		order, fixed := slices.Compare(have, want), given-1
		if !map[string]bool{
			"": order == 0, "=": order == 0, "!=": order != 0, "<": order < 0, "<=": order <= 0, ">": order > 0, ">=": order >= 0,
			"~>": order >= 0 && slices.Equal(have[:fixed], want[:fixed]),
		}[match[1]] {
			return false
		}
	}
	return true
}

// numbers returns the three parts of a version, or nil, and how many of them it spells out.
func numbers(version string) (parts []int, given int) {
	parts = make([]int, 3)
	for text := range strings.SplitSeq(version, ".") {
		number, err := strconv.Atoi(text)
		if err != nil || given == len(parts) {
			return nil, 0
		}
		parts[given], given = number, given+1
	}
	return parts, given
}

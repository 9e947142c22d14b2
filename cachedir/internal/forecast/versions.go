package forecast

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var clausePattern = regexp.MustCompile(`^\s*(=|!=|>=|<=|>|<|~>)?\s*v?(\d+(?:\.\d+){0,2})(-[0-9A-Za-z.-]+)?(?:\+\S+)?\s*$`)

// A clause is a comparison with a version. A bare version is one too.
type clause struct {
	operator   string
	numbers    [3]uint64
	given      int // how many of the numbers were written
	prerelease string
}

func parse(text string) (clause, bool) {
	match := clausePattern.FindStringSubmatch(text)
	if match == nil {
		return clause{}, false
	}
	parsed := clause{operator: cmp.Or(match[1], "="), prerelease: match[3]}
	for part := range strings.SplitSeq(match[2], ".") {
		parsed.numbers[parsed.given], _ = strconv.ParseUint(part, 10, 64) // too large: the maximum
		parsed.given++
	}
	return parsed, true
}

func compare(a, b clause) int {
	// "~" sorts after "-": a release follows its prereleases.
	return cmp.Or(slices.Compare(a.numbers[:], b.numbers[:]), cmp.Compare(cmp.Or(a.prerelease, "~"), cmp.Or(b.prerelease, "~")))
}

func (c clause) allows(version clause) bool {
	switch order := compare(version, c); c.operator {
	case "!=":
		return order != 0
	case ">":
		return order > 0
	case ">=":
		return order >= 0
	case "<":
		return order < 0
	case "<=":
		return order <= 0
	case "~>":
		fixed := max(c.given-1, 1)
		return order >= 0 && slices.Equal(version.numbers[:fixed], c.numbers[:fixed])
	default:
		return order == 0
	}
}

// Constraints are the clauses that a version must all meet.
type Constraints []clause

// ParseConstraints reads clauses separated by commas, and skips those that it cannot read.
func ParseConstraints(text string) Constraints {
	var constraints Constraints
	for part := range strings.SplitSeq(text, ",") {
		if parsed, ok := parse(part); ok {
			constraints = append(constraints, parsed)
		}
	}
	return constraints
}

// Exact returns the one version that the constraints name, or "".
func (cs Constraints) Exact() string {
	for _, c := range cs {
		if c.operator == "=" {
			return fmt.Sprintf("%d.%d.%d%s", c.numbers[0], c.numbers[1], c.numbers[2], c.prerelease)
		}
	}
	return ""
}

// Select returns the versions that meet the constraints, newest first.
func (cs Constraints) Select(versions []string) []string {
	parsed := map[string]clause{}
	var selected []string
	for _, text := range versions {
		version, ok := parse(text)
		if ok && !slices.ContainsFunc(cs, func(c clause) bool { return !c.allows(version) }) {
			parsed[text], selected = version, append(selected, text)
		}
	}
	slices.SortFunc(selected, func(a, b string) int { return compare(parsed[b], parsed[a]) })
	return selected
}

package shared

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/statelock/internal/backend"
)

const (
	openPrefix     = "open/"
	entriesPrefix  = "audit/entries/"
	resolvedPrefix = "audit/resolved/"
	claimsPrefix   = "audit/claims/"
	setAsidePrefix = "set-aside/"
)

// A kind is a folder of what is unfinished.
type kind string

const (
	runKind     kind = "runs"
	killedKind  kind = "killed"
	unsavedKind kind = "unsaved" // the only one of these with secrets
)

// A name is open/KIND/ID.REVISION.TAG.TAG...
type name struct {
	kind kind
	id   string
	// revision grows as more is known of a leftover, whose object never changes. A run has only one.
	revision string
	tags     Scope
}

func (n name) String() string {
	return openPrefix + string(n.kind) + "/" + strings.Join(append([]string{n.id, n.revision}, n.tags...), ".")
}

// parseName passes over whatever else someone keeps in the bucket.
func parseName(text string) (n name, ok bool) {
	folder, file, _ := strings.Cut(strings.TrimPrefix(text, openPrefix), "/")
	parts := strings.Split(file, ".")
	if len(parts) < 3 || !slices.Contains([]kind{runKind, killedKind, unsavedKind}, kind(folder)) {
		return name{}, false
	}
	return name{kind(folder), parts[0], parts[1], parts[2:]}, true
}

// A Scope has a tag for a state's key, and one for each place where the state may be. Nil is every state.
type Scope []string

// ScopeOf takes the name of the state's directory in the journal. Targets that [backend.MaySame] would take for
// one state on two machines get the same tag.
func ScopeOf(stateName string, targets ...backend.Target) Scope {
	scope := Scope{digest(stateName)}
	for _, t := range targets {
		if tag := digest(t.Type, t.Selectors["path"], t.Selectors["workspace"]); !slices.Contains(scope, tag) {
			scope = append(scope, tag)
		}
	}
	return scope
}

func (s Scope) covers(n name) bool { return s == nil || s.names(n) }

func (s Scope) names(n name) bool {
	return slices.ContainsFunc(n.tags, func(tag string) bool { return slices.Contains(s, tag) })
}

func digest(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

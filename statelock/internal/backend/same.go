package backend

// This file has the two questions about a pair of states, and no effects. They differ in who
// gets the benefit of the doubt.

import (
	"net/netip"
)

// A Target is the state that a run used, as the run found it. It holds no secret, and the
// journal stores it, so the way in which its digests are computed cannot change.
type Target struct {
	Type      string `json:"type"`
	Workspace string `json:"workspace"`
	Name      string `json:"name"` // for people

	// Selectors are digests of the settings of which each value is another state.
	Selectors map[string]string `json:"selectors"`
	// Host and Port are the server's, of which there can be many spellings. Host is "" if it
	// is not known, and Port for the usual ones.
	Host string `json:"host,omitempty"`
	Port string `json:"port,omitempty"`
	// Access is a digest of all that can choose the state or its lock, such as the exact
	// address and the user. It is "" if that is not known.
	Access string `json:"access,omitempty"`
	// Lineage is that of the state, if it has been read and has one.
	Lineage string `json:"lineage,omitempty"`

	// How the run reached it.
	Dir       string   `json:"dir"`
	DataDir   string   `json:"data_dir"`
	VarFiles  []string `json:"var_files,omitempty"` // OpenTofu's backend block can use variables
	Variables []string `json:"variables,omitempty"` // only the names of those from -var
}

// IsKnown reports whether the target can be surely the same as any.
func (t Target) IsKnown() bool { return t.Access != "" }

// SurelySame reports whether a write or a release that is meant for a may go to b.
func SurelySame(a, b Target) bool { return a.IsKnown() && a.Access == b.Access }

// MaySame reports whether a run on a keeps the lock of b, and whether what it has failed to
// save blocks b.
func MaySame(a, b Target) bool {
	bothRead := a.Lineage != "" && b.Lineage != ""
	sameDirectory := a.Dir == b.Dir && a.DataDir == b.DataDir && a.Workspace == b.Workspace
	switch {
	case SurelySame(a, b):
		return true
	case bothRead && a.Lineage != b.Lineage:
		return false
	case sameDirectory && (bothRead || !a.IsKnown() || !b.IsKnown()):
		return true // as after an init -migrate-state, or with an encrypted plan
	case a.Type != b.Type || selectOthers(a.Selectors, b.Selectors):
		return false
	}
	// A lineage says more than an address, which a tunnel or a proxy changes.
	return bothRead || mayBeOneServer(a, b)
}

// selectOthers passes over what only one side has, such as a harmless part of a query.
func selectOthers(a, b map[string]string) bool {
	for name, value := range a {
		if other, has := b[name]; has && other != value {
			return true
		}
	}
	return false
}

// mayBeOneServer takes any name for a possible alias of any other.
func mayBeOneServer(a, b Target) bool {
	if a.Host == "" || b.Host == "" {
		return true
	}
	_, errA := netip.ParseAddr(a.Host)
	_, errB := netip.ParseAddr(b.Host)
	return a.Port == b.Port && (errA != nil || errB != nil || a.Host == b.Host)
}

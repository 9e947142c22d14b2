package statelock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Mode says when a state lock may be released by force. It is read from flags,
// JSON and YAML as "no", "yes" or "auto", in any letter case.
type Mode int

const (
	// No never releases a lock.
	No Mode = iota
	// Yes releases the one lock that [Policy.LockIdentifier] names.
	Yes
	// Auto releases a lock whose holder is known to be gone.
	Auto
)

var modeNames = [...]string{No: "no", Yes: "yes", Auto: "auto"}

func (m Mode) valid() bool { return m >= No && m <= Auto }

// String returns "no", "yes" or "auto".
func (m Mode) String() string {
	if !m.valid() {
		return "Mode(" + strconv.Itoa(int(m)) + ")"
	}
	return modeNames[m]
}

// Set implements [flag.Value]. Empty text means No. An error names the choices
// and leaves m as it was.
func (m *Mode) Set(text string) error {
	name := cmp.Or(strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")), No.String())
	mode := slices.Index(modeNames[:], strings.ToLower(name))
	if mode < 0 {
		return unknownMode(text)
	}
	*m = Mode(mode)
	return nil
}

// MarshalText implements [encoding.TextMarshaler].
func (m Mode) MarshalText() ([]byte, error) {
	if !m.valid() {
		return nil, unknownMode(m.String())
	}
	return []byte(m.String()), nil
}

// UnmarshalText is [Mode.Set].
func (m *Mode) UnmarshalText(text []byte) error { return m.Set(string(text)) }

// UnmarshalJSON reads a string. It explains a boolean, which is what a YAML 1.1
// converter such as Kubernetes' makes of an unquoted yes or no.
func (m *Mode) UnmarshalJSON(data []byte) error {
	text := m.String() // null changes nothing
	if json.Unmarshal(data, &text) != nil {
		return fmt.Errorf("%w, as a string (in YAML, put it in quotes)", unknownMode(string(data)))
	}
	return m.Set(text)
}

func unknownMode(text string) error {
	return fmt.Errorf(`statelock: unknown force-unlock mode %.40q: use "no", "yes" or "auto"`, text)
}

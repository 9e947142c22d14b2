// Package backend finds which state an initialised directory uses, and which
// processes are working on it.
package backend

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/tfcli"
)

// maxSettings bounds the files that init writes, which are a few kilobytes.
const maxSettings = 4 << 20

// A Backend is where a run keeps its state. The zero value is an unknown one.
type Backend struct {
	Type string
	// Place is equal for runs on one state, or "" if that is unknown. It is a
	// hash, since an address can hold a password.
	Place string
}

// placeSettings are those that choose the state, as opposed to credentials and
// tuning, each with the variable that it defaults to. The first is required.
// For other backends every setting counts.
var placeSettings = map[string][]struct{ name, variable string }{
	"http":       {{"address", "TF_HTTP_ADDRESS"}},
	"kubernetes": {{"secret_suffix", ""}, {"namespace", "KUBE_NAMESPACE"}},
	"s3":         {{"bucket", ""}, {"key", ""}},
	"gcs":        {{"bucket", ""}, {"prefix", ""}},
	"azurerm":    {{"storage_account_name", ""}, {"container_name", ""}, {"key", ""}},
}

// Of reads what init recorded for a run's directory.
func Of(inv tfcli.Invocation) Backend {
	recorded := settingsOf(inv)
	found := Backend{Type: recorded.Type}
	if address := recorded.address(inv); address != "" {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", found.Type, workspace(inv), address))
		found.Place = hex.EncodeToString(sum[:12])
	}
	return found
}

// settings are a backend block as init recorded it.
type settings struct {
	Type   string
	Config map[string]json.RawMessage
}

func settingsOf(inv tfcli.Invocation) settings {
	var recorded struct{ Backend settings }
	data, err := readSettings(filepath.Join(inv.DataDir, "terraform.tfstate"))
	if err != nil || json.Unmarshal([]byte(data), &recorded) != nil || recorded.Backend.Type == "" {
		return settings{}
	}
	return recorded.Backend
}

// get returns a setting, or else the variable that it defaults to, if any.
func (s settings) get(name, variable string, inv tfcli.Invocation) (value string) {
	_ = json.Unmarshal(s.Config[name], &value) // unset if it is no string
	if value == "" && variable != "" {
		return inv.Getenv(variable)
	}
	return value
}

// address returns the settings that choose the state, or "" if there are none.
func (s settings) address(inv tfcli.Invocation) string {
	if placeSettings[s.Type] == nil && len(s.Config) > 0 {
		all, _ := json.Marshal(s.Config) // it came from JSON
		return string(all)
	}
	var values []string
	for _, setting := range placeSettings[s.Type] {
		value := s.get(setting.name, setting.variable, inv)
		switch setting.name {
		case "namespace":
			value = cmp.Or(value, "default")
		case "address":
			value = withoutCredentials(value)
		}
		values = append(values, value)
	}
	if len(values) == 0 || values[0] == "" {
		return ""
	}
	return fmt.Sprintf("%q", values)
}

func withoutCredentials(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	parsed.User = nil
	return parsed.String()
}

func workspace(inv tfcli.Invocation) string {
	selected, _ := readSettings(filepath.Join(inv.DataDir, "environment")) // absent for the default
	return cmp.Or(inv.Getenv("TF_WORKSPACE"), strings.TrimSpace(selected), "default")
}

func readSettings(path string) (string, error) {
	data, err := bounded.ReadFile(path, maxSettings)
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

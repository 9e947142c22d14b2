// Package backend finds which state an initialised directory uses, and which
// processes are working on it.
package backend

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/internal/tfcli"
)

// maxSettings bounds the files that init writes, which are a few kilobytes.
const maxSettings = 4 << 20

// A Backend is where a run keeps its state. The zero value is an unknown one.
type Backend struct {
	Type string
	// Place is equal for runs on one state. It is a hash, since an address can
	// hold a password.
	Place string
}

// placeSettings are those that choose the state, as opposed to credentials and
// tuning, each with the variable that it defaults to. For other backends every
// setting counts.
var placeSettings = map[string][]struct{ name, variable string }{
	"http":       {{"address", "TF_HTTP_ADDRESS"}},
	"kubernetes": {{"secret_suffix", ""}, {"namespace", "KUBE_NAMESPACE"}},
	"s3":         {{"bucket", ""}, {"key", ""}},
	"gcs":        {{"bucket", ""}, {"prefix", ""}},
	"azurerm":    {{"storage_account_name", ""}, {"container_name", ""}, {"key", ""}},
}

// Of reads what init recorded for a run's directory.
func Of(inv tfcli.Invocation) Backend {
	var recorded struct {
		Backend struct {
			Type   string
			Config map[string]json.RawMessage
		}
	}
	data, err := readSettings(filepath.Join(inv.DataDir, "terraform.tfstate"))
	if err != nil || json.Unmarshal([]byte(data), &recorded) != nil || recorded.Backend.Type == "" {
		return Backend{}
	}
	kind, config := recorded.Backend.Type, recorded.Backend.Config
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q", kind, workspace(inv))
	for _, setting := range placeSettings[kind] {
		var value string
		_ = json.Unmarshal(config[setting.name], &value) // unset if it is no string
		if value == "" && setting.variable != "" {
			value = inv.Getenv(setting.variable)
		}
		if setting.name == "namespace" {
			value = cmp.Or(value, "default")
		}
		fmt.Fprintf(hash, " %q", value)
	}
	if placeSettings[kind] == nil {
		_ = json.NewEncoder(hash).Encode(config) // it came from JSON
	}
	return Backend{Type: kind, Place: hex.EncodeToString(hash.Sum(nil)[:12])}
}

func workspace(inv tfcli.Invocation) string {
	selected, _ := readSettings(filepath.Join(inv.DataDir, "environment")) // absent for the default
	return cmp.Or(inv.Getenv("TF_WORKSPACE"), strings.TrimSpace(selected), "default")
}

// readSettings does not hang on a named pipe that a repository put in the way.
func readSettings(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return "", errors.Join(err, os.ErrNotExist)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSettings))
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

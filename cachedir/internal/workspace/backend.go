package workspace

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/internal/bounded"
)

// SetAsideTornBackend moves away a .terraform/terraform.tfstate that is cut or
// zeroed, at which every init would fail, and returns where it is now, or "".
// It records the backend's settings, and holds no resources. The init then
// configures the backend as in a new checkout.
func SetAsideTornBackend(dataDir string) (string, error) {
	path := filepath.Join(dataDir, "terraform.tfstate")
	text, err := bounded.ReadFile(path, providerlock.MaxSize)
	if unreadable := err != nil; unreadable || json.Valid(text) {
		return "", nil // the tool reports what it cannot read
	}
	aside := path + ".damaged"
	return aside, os.Rename(path, aside)
}

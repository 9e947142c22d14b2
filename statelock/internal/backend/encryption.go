package backend

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// CopyEncryption makes the empty directory scratch a root module with a local backend, and with
// the state encryption of the one in dir. OpenTofu can then decrypt a file there, which it offers
// no command for.
func CopyEncryption(dir, scratch string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		from, to := filepath.Join(dir, name), filepath.Join(scratch, name)
		switch {
		case err != nil:
		case strings.HasPrefix(name, ".terraform") || strings.Contains(name, ".tfstate"):
		case !configFile.MatchString(name):
			_ = os.Symlink(from, to) // a key or its variables may be there; if so, the tool will miss them
		default:
			var text string
			if text, err = readOptional(from); err == nil {
				err = os.WriteFile(to, encryptionOnly(name, text), 0o600)
			}
		}
	}
	return err
}

// encryptionOnly keeps the encryption block, and the variables and locals that it can use.
func encryptionOnly(name, text string) []byte {
	if strings.HasSuffix(name, ".json") {
		file, _ := asObject([]byte(text))
		kept := block{}
		for _, name := range []string{"variable", "locals"} {
			if file[name] != nil {
				kept[name] = file[name]
			}
		}
		if terraform, _ := asObject(file["terraform"]); terraform["encryption"] != nil {
			kept["terraform"], _ = json.Marshal(block{"encryption": terraform["encryption"]}) // it came from JSON
		}
		data, _ := json.Marshal(kept)
		return data
	}
	var kept []byte
	items, _ := hcl.File(text).Items()
	for _, item := range items {
		switch inner, _ := item.Value.Items(); {
		case item.Name == "locals":
			kept = fmt.Appendf(kept, "locals {\n%s\n}\n", item.Value.Text)
		case item.Name == "variable" && len(item.Labels) == 1:
			kept = fmt.Appendf(kept, "variable %s {\n%s\n}\n", strconv.Quote(item.Labels[0]), item.Value.Text)
		case item.Name == "terraform":
			for _, setting := range inner {
				if setting.IsBlock && setting.Name == "encryption" {
					kept = fmt.Appendf(kept, "terraform {\nencryption {\n%s\n}\n}\n", setting.Value.Text)
				}
			}
		}
	}
	return kept
}

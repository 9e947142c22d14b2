package backend

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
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
		case !tf.IsConfigFile(name):
			_ = os.Symlink(from, to) // a key or its variables may be there; if so, the tool will miss them
		default:
			var text string
			if text, err = readOptional(from); err == nil {
				err = os.WriteFile(to, encryptionOnly(name, text), disk.FileMode)
			}
		}
	}
	return err
}

// encryptionOnly keeps the encryption block, and the variables and locals that it can use.
func encryptionOnly(name, text string) []byte {
	file, _ := tf.ParseConfig(name, text) // the tool has accepted it
	var kept []string
	for _, locals := range file.Blocks("locals", 0) {
		kept = append(kept, enclose(locals.Body, "locals").Text)
	}
	for _, variable := range file.Blocks("variable", 1) {
		kept = append(kept, enclose(variable.Body, "variable", variable.Labels[0]).Text)
	}
	for _, terraform := range file.Blocks("terraform", 0) {
		for _, encryption := range terraform.Blocks("encryption", 0) {
			kept = append(kept, enclose(enclose(encryption.Body, "encryption"), "terraform").Text)
		}
	}
	if file.IsJSON { // a file may be a list of objects
		return []byte("[" + strings.Join(kept, ",") + "]")
	}
	return []byte(strings.Join(kept, ""))
}

// enclose returns a body that has only one block, with this type and these labels. They are plain names.
func enclose(inner tf.Body, header ...string) tf.Body {
	if !inner.IsJSON {
		return tf.Body{Text: strings.Join(header, " ") + " {\n" + inner.Text + "\n}\n"}
	}
	for _, name := range slices.Backward(header) {
		inner.Text = fmt.Sprintf("{%s:%s}", quote(name), inner.Text)
	}
	return inner
}

// MayMigrateEncryption reports a root module whose state encryption has a fallback. OpenTofu then writes the
// state with the new method at its first chance, which an interrupted plan is.
func MayMigrateEncryption(inv tf.Invocation) bool {
	const marker = "fallback"
	names, err := disk.List(inv.Dir)
	return err != nil || strings.Contains(inv.Getenv("TF_ENCRYPTION"), marker) || slices.ContainsFunc(names, func(name string) bool {
		if !tf.IsConfigFile(name) {
			return false
		}
		text, err := readOptional(filepath.Join(inv.Dir, name))
		if err != nil || !strings.Contains(text, marker) {
			return err != nil
		}
		file, _ := tf.ParseConfig(name, text) // the tool reports it
		return slices.ContainsFunc(file.Blocks("terraform", 0), func(b tf.Block) bool {
			return strings.Contains(b.Text, "encryption") && strings.Contains(b.Text, marker)
		})
	})
}

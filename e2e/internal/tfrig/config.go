package tfrig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/registry"
)

// WriteRoot creates dir, if need be, and writes the blocks to its main.tf.
func WriteRoot(dir string, blocks ...string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "main.tf"), []byte(strings.Join(blocks, "\n")), 0o644)
}

// Requires returns a block that requires the providers. Each Version is the
// constraint, so it can also be a range, or empty.
func Requires(packages ...registry.Package) string {
	var block strings.Builder
	block.WriteString("terraform {\n  required_providers {\n")
	for _, pkg := range packages {
		version := ""
		if pkg.Version != "" {
			version = fmt.Sprintf(", version = %q", pkg.Version)
		}
		fmt.Fprintf(&block, "    %s = { source = %q%s }\n", pkg.Name, pkg.Source(), version)
	}
	block.WriteString("  }\n}\n")
	return block.String()
}

// Uses is [Requires] with one resource of each provider, so that a plan has
// to start them all.
func Uses(packages ...registry.Package) string {
	blocks := Requires(packages...)
	for _, pkg := range packages {
		blocks += fmt.Sprintf("resource \"%s_object\" \"example\" {}\n", pkg.Name)
	}
	return blocks
}

// Blocking returns a resource whose create writes the file at path and then
// waits for the shell command, such as a gate's script.
func Blocking(pkg registry.Package, path, script string) string {
	return fmt.Sprintf("resource \"%s_object\" \"blocking\" {\n  path = %s\n  wait = %s\n}\n", pkg.Name, Quote(path), Quote(script))
}

// Pause returns a data source that makes every plan wait for the shell command.
func Pause(pkg registry.Package, script string) string {
	return fmt.Sprintf("data \"%s_pause\" \"pause\" {\n  wait = %s\n}\n", pkg.Name, Quote(script))
}

// Provisioned returns a terraform_data, which needs no provider, whose create runs the shell command.
// Each of more is another line of the block.
func Provisioned(name, script string, more ...string) string {
	lines := append(slices.Clip(more), `provisioner "local-exec" { command = `+Quote(script)+" }")
	return fmt.Sprintf("resource \"terraform_data\" %q {\n  %s\n}\n", name, strings.Join(lines, "\n  "))
}

// FilesystemMirror returns the CLI config that makes a tool install providers from dir alone.
func FilesystemMirror(dir string) string {
	return fmt.Sprintf("provider_installation {\n  filesystem_mirror { path = %q }\n}\n", dir)
}

// Quote returns text as an HCL string with nothing interpolated.
func Quote(text string) string {
	return strings.NewReplacer("${", "$${", "%{", "%%{").Replace(fmt.Sprintf("%q", text))
}

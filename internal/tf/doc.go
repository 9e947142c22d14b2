// Package tf reads what Terraform and OpenTofu read and print, as they do: a command line
// with its environment (invocation.go), a module's configuration files (config.go), and
// the plain, coloured and -json output (output.go, diagnostics.go).
package tf

// Package tooltext reads what Terraform and OpenTofu print, a line at a time and in bounded memory. It has
// no effects, and is the only place in statelock that knows the tools' words.
//
// It tells whether a run met the state lock, and whose it was (scanner.go); whether it got past that lock
// (progress.go); and what an apply did to each resource (apply.go).
package tooltext

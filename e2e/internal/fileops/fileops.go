// Package fileops stops a process at each of its file operations, so that
// another process can count them, fail one, or act just before one.
//
// It uses a seccomp filter that notifies a listener. Unlike strace's fault
// injection, which counts for each thread and each system call, that gives one
// sequence for all threads and children. It needs Linux 5.19 on amd64.
package fileops

import (
	"strings"
)

// A Kind says what an operation needs or does, and so how it can fail.
type Kind uint8

// An operation has any number of these, or none if it only reads through a descriptor.
const (
	NeedsDescriptor Kind = 1 << iota
	NeedsPermission      // it follows a path
	NeedsBytes
	NeedsInode
	Changes // it changes or flushes a file system
)

// An Op is a system call that is about to be made.
type Op struct {
	Name string
	Kind Kind
	Path string // absolute; of a rename or a link, the new name; "" if it has none
}

// Is reports whether the operation has any of the kinds.
func (op Op) Is(kinds Kind) bool { return op.Kind&kinds != 0 }

// Under reports whether the operation is on dir or on something in it.
func (op Op) Under(dir string) bool { return strings.HasPrefix(op.Path+"/", dir+"/") }

// String is the name and the path.
func (op Op) String() string { return strings.TrimSpace(op.Name + " " + op.Path) }

// A Scope selects the operations that a listener sees.
type Scope string

const (
	// Own is every operation of the process itself, and none of its children's.
	Own Scope = "own"
	// TreeChanges is what the process and all its descendants change.
	TreeChanges Scope = "changes"
)

// A systemCall says which arguments of a call name its file.
type systemCall struct {
	name string
	kind Kind
	fd   int // the file, or the directory in which path starts
	path int
}

// none stands for an argument that a call does not have.
const none = -1

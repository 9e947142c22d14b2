// Package shared keeps in a bucket what runners that are thrown away must tell each other.
//
// A runner's own journal stays its working copy. Leftovers are copied between it and the store (leftovers.go),
// so they get the checks that they get on one volume. Each run keeps a record there fresh (presence.go), and
// others time its silence on their own clocks (sightings.go). Claims and the audit log are in audit.go.
//
// All that is unfinished lies under one prefix, and its name says which state it may belong to (names.go). So a
// command lists once, and reads only what concerns it. docs/formats/store.md has the layout.
package shared

// Package checkout holds the steps of a Sync, one to a file. Each takes the
// [Tree] to work on and what it needs besides, and can be cut off at any point
// and run again. gitguard's sync.go calls them in order.
//
// The caller makes sure that only one Sync at a time works on a repository.
package checkout

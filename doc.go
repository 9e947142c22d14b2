// Package procsafe is the front page of a library for services that run git and
// Terraform. With it, a tool that is killed, timed out or run in parallel leaves
// nothing broken behind. Start with [github.com/procsafe/procsafe/tfrun], which
// runs any Terraform command in one call. The other packages are each useful alone:
//
//   - [github.com/procsafe/procsafe/execx] stops a whole process tree gracefully.
//   - [github.com/procsafe/procsafe/lockfile] has fair, cancellable file locks.
//   - [github.com/procsafe/procsafe/gitguard] heals repositories after a crash.
//   - [github.com/procsafe/procsafe/cachedir] shares providers between parallel inits.
//   - [github.com/procsafe/procsafe/statelock] releases the state lock of a dead run.
//   - [github.com/procsafe/procsafe/trace] reports each step to your spans and metrics.
//
// The module github.com/procsafe/procsafe/blobstore shares statelock's journal through a bucket.
//
// A lock is removed only on evidence that its holder is gone. When unsure, the
// library refuses and says why.
package procsafe

import (
	// These make "go get" of the module alone record every dependency in go.sum.
	_ "github.com/procsafe/procsafe/cachedir"
	_ "github.com/procsafe/procsafe/gitguard"
	_ "github.com/procsafe/procsafe/statelock/kube"
)

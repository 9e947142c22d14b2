//go:build !linux

package lockfile_test

import "github.com/procsafe/procsafe/internal/testkit"

var helpers testkit.Helpers

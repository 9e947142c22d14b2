//go:build !unix

package gitdir

import "os"

const listFlags = os.O_RDONLY

//go:build !unix

package disk

import "os"

func shareWithWriters(*os.File) {}

package main

import "os"

// inheritedFiles returns none: no path names an inherited handle here.
func inheritedFiles() []*os.File { return nil }

package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// version names the build, in the form of "procsafe version". Only a build from a checkout records its commit.
func version() string {
	number, commit := "unknown", ""
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		number = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				commit = " commit " + setting.Value
			}
		}
	}
	return fmt.Sprintf("procsafe-store %s %s %s/%s%s", number, runtime.Version(), runtime.GOOS, runtime.GOARCH, commit)
}

package main

import (
	"context"
	"flag"
	"runtime"
	"runtime/debug"
)

var versionCommand = command{
	name:    "version",
	summary: "Print procsafe's version",
	details: `For the tool's own, run "procsafe terraform version".`,
	example: "procsafe version -json",
	define:  func(*flag.FlagSet) action { return version },
}

type versionReport struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (r versionReport) print(s screen) { s.line("procsafe ", r.Version, " ", r.Go, " ", r.Platform) }

func version(context.Context, []string, screen) (report, error) {
	r := versionReport{Version: "unknown", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		r.Version = build.Main.Version
	}
	return r, nil
}

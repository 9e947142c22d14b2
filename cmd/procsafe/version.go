package main

import (
	"cmp"
	"context"
	"flag"
	"regexp"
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
	Commit   string `json:"commit,omitempty"` // "go install" of a tag records none
}

func (r versionReport) print(s screen) {
	line := "procsafe " + r.Version + " " + r.Go + " " + r.Platform
	if r.Commit != "" {
		line += " commit " + r.Commit
	}
	s.line(line)
}

func version(context.Context, []string, screen) (report, error) {
	r := versionReport{Version: "unknown", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok {
		r.Version, r.Commit = cmp.Or(build.Main.Version, r.Version), commitOf(build)
	}
	return r, nil
}

// pseudoVersion is how Go names a commit that has no tag.
var pseudoVersion = regexp.MustCompile(`[-.][0-9]{14}-([0-9a-f]{12})$`)

func commitOf(build *debug.BuildInfo) string {
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	if match := pseudoVersion.FindStringSubmatch(build.Main.Version); match != nil {
		return match[1]
	}
	return ""
}

package tfrun

import (
	"slices"

	"github.com/procsafe/procsafe/cachedir"
)

// combine reports as one init the two that a released lock lay between.
func combine(earlier, latest cachedir.Report) cachedir.Report {
	latest.Attempts += earlier.Attempts
	latest.Skipped = latest.Skipped && earlier.Attempts == 0
	latest.Waited += earlier.Waited
	latest.Reused, latest.Downloaded = split(slices.Concat(earlier.Reused, latest.Reused),
		slices.Concat(earlier.Downloaded, latest.Downloaded))
	latest.ReusedModules, latest.DownloadedModules = split(slices.Concat(earlier.ReusedModules, latest.ReusedModules),
		slices.Concat(earlier.DownloadedModules, latest.DownloadedModules))
	return latest
}

// split sorts both lists, and counts what is in both as downloaded.
func split(reused, downloaded []string) (_, _ []string) {
	reused = slices.DeleteFunc(reused, func(name string) bool { return slices.Contains(downloaded, name) })
	return slices.Compact(slices.Sorted(slices.Values(reused))), slices.Compact(slices.Sorted(slices.Values(downloaded)))
}

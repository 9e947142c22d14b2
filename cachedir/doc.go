// Package cachedir lets any number of terraform or tofu inits, in any number
// of processes, share one cache of providers and git modules.
//
// The tools' own plugin cache is not safe for that, even with a lock around
// init: an init rewrites cached packages in place, under the plans that are
// running them.
//
//	cache, err := cachedir.Open("/data/cache", cachedir.Options{})
//	...
//	report, err := cache.Init(ctx, func() *exec.Cmd {
//		cmd := exec.Command("terraform", "init", "-input=false")
//		cmd.Dir = root
//		return cmd
//	})
//
// [Cache.InitFunc] does the same for terraform-exec and other wrappers.
// [Cache.Ensure] shares any other download, [Cache.Section] serialises any
// other work, and [Cache.Prune] bounds the disk.
//
// # How it works
//
// Each init gets a private plugin cache, its stage, with links to the packages in
// a shared store. What the tool downloads is moved into the store afterwards,
// and other inits that need the same wait for that. The tool still chooses every
// version and checks every hash. Since it records fewer hashes for a cached
// package, those of the real download are replayed, and .terraform.lock.hcl ends
// up as a plain init would leave it. The steps are in steps.go.
//
// # Why it is safe
//
// A package is named by its hash, appears by one rename once it is on the disk,
// and is never rewritten, so plans and applies need no lock. It is stored only if
// the lock file has that hash and the workspace could not choose its bytes.
// Whatever a killed init leaves in the cache is in its stage, which the next one
// deletes. In a workspace, only a module that an init was seen to install whole,
// and that is unchanged since, is trusted.
//
// # What it does not promise
//
// One cache is one trust domain: whoever can write to its directory chooses the code that the
// others run. A provider or provisioner under the same user can, and so can the tool, through links
// in a .terraform that came with the checkout.
//
//   - The cache needs flock and symbolic links, and the tool's user must be able to write there.
//     Packages are offered only for the platform that this program was built for.
//   - Hard links share content, mode and owner. A chmod of a provider or of a module's pack shows
//     in every workspace. A plain init with no lock file unpacks over them.
//   - An entry of the lock file that has this platform's h1: hash gains missing zh: hashes only if
//     the cache has seen them, or if it has none and the registry can be asked.
//   - If a runner is killed, its tool loses its stage and fails, and the workspace's next init
//     waits for it and all that it started. There is no such wait on Windows, nor under InitFunc
//     unless the tool can be seen. Set Exec.Watchdog to stop the tool instead.
//   - The build of a tool behind a shim is not known, so hashes that an earlier version recorded
//     can be replayed for the rest of their day.
//   - Without package tfrun, nothing stops a plan between a stopped init and the next.
//
// docs/formats/cachedir.md says what is stored, replayed and mended, and who waits for whom.
package cachedir

// Package cachedir lets any number of terraform or tofu inits, in any number
// of processes, share one provider cache.
//
// The tools' own plugin cache is not safe for that, even with a lock around
// init: an init rewrites cached packages in place, under the plans that are
// running them. Here each init gets a private plugin cache, seeded with links
// into a store whose packages are never rewritten. A package is downloaded
// once, plans and applies take no lock, and .terraform.lock.hcl ends up as a
// plain init would leave it.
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
// One cache is one trust domain: whoever can write to its directory, as a
// provider or provisioner running under the same user can, chooses the code
// that the others run. Its file system needs working flock and symbolic links.
package cachedir

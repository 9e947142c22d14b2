package testkit

// The tools of the tests that use a network.
var (
	GitLFS = Tool{folder: "git-lfs", program: "git-lfs"}

	// GitOldest is the oldest supported git that conda-forge has.
	GitOldest = Tool{folder: "git-2.37", program: "git"}
)

package gitfail

// Causes that callers tell apart, or that they find without git's output.
var (
	Auth            = external("the remote refused the credentials, or needs some", None)
	UnknownRevision = external("the remote has no such revision", None)
	NoGit           = external("git is not installed or cannot be run: put it on PATH, or set Options.Git", None)
	Unwritable      = external("the directory is not writable", None)
	DiskFull        = external("the disk is full", None)
	UnknownName     = internal("the repository has no such revision or path", None)
	LocalChanges    = internal("local edits or untracked files are in the way: move them, or set Source.Force (or Source.Discard, for edits)", None)
	Conflict        = internal("the merge has conflicts", None)
	NoRepository    = internal("the directory holds no git repository", None)
	Corrupt         = internal("the repository has a missing or damaged object or ref", Mend)
	Damaged         = internal("the repository is damaged: set Source.Discard or Source.Force to rebuild it, or remove it", None)

	// TransferFailed is a transfer that failed in words that the table lacks.
	// The fault may lie anywhere, in the repository too.
	TransferFailed = internal("the transfer failed", Retry)
)

func external(text string, remedy Remedy) Cause { return Cause{text, remedy, true} }
func internal(text string, remedy Remedy) Cause { return Cause{text, remedy, false} }

// A speaker says whose words count for a row. What a remote prints never sets
// off a repair, and its full disk is not ours.
type speaker int

const (
	localGit speaker = iota
	anyone
)

// table is ordered: permanent causes come first, because git often adds "early
// EOF" and the like to them, and the network comes before damage, so that no
// repair follows from it. The rows with Retry only give a failed transfer a
// better name, and tell one inside another command, such as a checkout.
var table = []struct {
	cause   Cause
	speaker speaker
	pattern string
}{
	{Auth, anyone, `Authentication failed|returned error: 40[137]|HTTP 40[137] |could not read (Username|Password)|unable to get password` +
		`|Permission denied \(|Permission denied, please try|Too many authentication failures|Permission to \S+ denied|HTTP Basic: Access denied` +
		`|CONNECT tunnel failed, response 40[37]|HTTP code 40[37] from proxy` +
		`|Git credentials for \S+ not found|batch response: (Authentication required|Authorization error|Bad credentials|too many authentication attempts)`},
	{external("the remote's host key is unknown or has changed", None), anyone, `Host key verification failed`},
	{external("the remote's TLS certificate is not trusted", None), anyone,
		`certificate verification failed|SSL certificate (problem|OpenSSL verify)|certificate subject name|server verification failed|x509: `},
	{external("ssh, TLS or git-lfs is not set up for the remote", None), localGit,
		`Unable to negotiate with|Bad configuration option|cannot run ssh|(ssh|git-lfs): (command )?not found|'lfs' is not a git command|'git-lfs' was not found` +
			`|error (setting certificate|adding trust anchors)|Problem with the SSL CA cert`},
	{external("there is no repository at the URL", None), anyone,
		`(?i)repository ('.*' )?(not found|does not exist)|does not appear to be a git repository|returned error: (404|410)|is this a git repository\?` +
			`|repository not exported|remote error: no such repository|project you were looking for could not be found`},
	{external("the URL is not valid, or its protocol is not allowed", None), localGit,
		`strange (pathname|hostname|port)|Unable to find remote helper|'remote-\S+' is not a git command|transport '.*' not allowed|protocol '.*' is not supported` +
			`|URL rejected|bad/illegal format|no path specified|url contains a newline|does not support shallow`},
	{UnknownRevision, anyone, `couldn't find remote ref|not our ref|invalid refspec|Remote branch .* not found`},
	{external("the remote does not serve a commit by its name", FetchAll), localGit, `does not allow request for unadvertised object`},
	{external("the remote lacks a Git LFS object", None), anyone, `Object does not exist( on the server)?: \[404\]|\[404\] Object does not exist|Repository or object not found`},
	{external("the repository belongs to another user: see git's safe.directory", None), localGit, `dubious ownership`},
	{DiskFull, localGit, `(?i)No space left on device|Disk quota exceeded|Out of diskspace`},
	{Unwritable, localGit,
		`(?i)Read-only file system|insufficient permission|(unable to|cannot|could not|failed to) (create|open|unlink|write|lock|mkdir|remove)[^\n]*Permission denied`},
	{LocalChanges, localGit, `would be (overwritten|removed) by|would lose untracked files|resolve your current index first|already exists and is not an empty directory`},
	{Conflict, localGit, `Automatic merge failed|error: could not (apply|revert) [0-9a-f]+`},
	{internal("the two revisions have no history in common", None), localGit, `refusing to merge unrelated histories`},
	{UnknownName, localGit, `pathspec '.*' did not match|unknown revision or path|fatal: invalid reference: |invalid ref: "`},
	{internal("git does not accept the command line", None), localGit,
		`usage: git |is not a git command|cannot be used together|is not a positive number|does not make sense|No such remote|No remote (repository specified|configured)|No url found for submodule`},
	{internal("git refuses to move a ref", None), localGit, `\[rejected\]|(?i:refusing to fetch into)`},
	{external("the remote uses another hash function than the repository", Rehash), localGit, `mismatched algorithms|does not support algorithm`},

	{external("a lock file is in the way", Unlock), localGit,
		`\.lock'?: File exists|could not lock config file|packed-refs\.new'?: File exists|cannot lock references|data is locked|gc is already running|Another git process seems`},
	{internal("a ref's name conflicts with one that the remote no longer has", Prune), localGit,
		`exists; cannot create|refname conflict|try running\s+'git remote prune`},
	{external("another git changed the repository meanwhile", Retry), localGit,
		`is at \S+ but expected|incorrect old value provided|shallow file has changed since we read it`},

	{external("this machine lacks descriptors or memory, or its disk fails", Retry), localGit,
		`Too many open files|Cannot allocate memory|Input/output error|Stale file handle|cannot fork`},
	{external("the remote is busy or failing (HTTP 429 or 5xx)", Retry), anyone, `returned error: (429|5\d\d)`},
	{external("the remote's host name could not be resolved", Retry), anyone, `Could not resolve (host|proxy)|unable to look up`},
	{external("the remote cannot be reached", Retry), anyone,
		`Failed to connect|Couldn't connect|Could not connect|unable to connect to|Connection (refused|timed out)|No route to host|Network is unreachable`},
	{external("the connection to the remote broke", Retry), anyone,
		`unable to access '[a-z]+://|Connection (reset|closed)|closed by remote host|client_loop: |kex_exchange_identification|curl \d+ `},
	{external("Git LFS could not download a file", Retry), localGit, `Error downloading object|batch (request|response): |Failed to fetch some objects`},
	// Git also says these when it gives up for a reason of its own.
	{internal("the connection to the remote broke", Retry), anyone, `early EOF|unexpected disconnect|from promisor remote`},
	{internal("the remote reported an error", Retry), anyone, `fatal: remote error: |Could not read from remote repository|RPC failed`},

	{internal("the index is damaged", Mend), localGit,
		`(?m)^(error|fatal): .*(index file (corrupt|smaller than expected)|bad index file|unknown index entry format)`},
	{Corrupt, localGit,
		`(?m)^(error|fatal): .*(bad object|bad tree object|is corrupt|object file .* is empty|unable to read (tree|sha1 file|[0-9a-f]{40})|invalid object|missing (blob|tree|commit) object` +
			`|did not send all necessary objects|unresolved delta|reference broken|Could not (read|parse object) '?[0-9a-f]{40}|reference is not a tree|unable to (unpack|parse commit)|inflate: ` +
			`|line in \S*packed-refs|bad shallow line|error in object: unshallow)`},
	{internal("a config file of git's is damaged", Mend), localGit, `fatal: bad config line`},
	{NoRepository, localGit, `not a git repository`},
}

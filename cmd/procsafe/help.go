package main

import (
	"flag"
	"fmt"
	"io"
	"strings"
)

const overview = `procsafe keeps terraform, tofu and git from leaving anything broken behind.

Usage:
  procsafe terraform ARGS   Run the real tool, with a shared cache, retries and a journal
  procsafe tofu ARGS        The same. A link with the tool's name, ahead on PATH, works too.
%s
Example:
  procsafe terraform plan -out plan.tfplan

Variables:
  PROCSAFE_DIR           The journal and the cache. Default: procsafe in your cache directory.
  PROCSAFE_FORCE_UNLOCK  no (default); auto, for the lock of a run known to be dead; or yes:ID
  PROCSAFE_ALLOW_RACY    1 allows a release where it is not one step, as on s3 and http
  PROCSAFE_STORE         s3://, gs://, azblob:// or file:///: shares the journal between machines
  PROCSAFE_SILENCE       How long a plan may renew nothing there before it counts as ended. Default: 1m.
  PROCSAFE_PODS          In a pod: a pattern for the runners' pods, whose end shows a lock to be dead
  PROCSAFE_MAX_SIZE      A size, such as 10GiB, to prune the cache to now and then, in the background
  PROCSAFE_SKIP_INIT     1 skips an init whose inputs are unchanged and whose result is whole
  PROCSAFE_OFF           1 runs the real tool at once, and touches nothing
  PROCSAFE_STATE         A name for the state, where none can be derived from the backend
  PROCSAFE_TOOL          The real tool's path. Default: the next of its name on PATH.

"procsafe COMMAND -h" describes a command. A refusal exits 1, and a usage error 2.
`

func printOverview(out io.Writer) {
	var list strings.Builder
	for _, c := range commands() {
		fmt.Fprintf(&list, "  %-25s %s\n", c.usage(), c.summary)
	}
	fmt.Fprintf(out, overview, &list)
}

func (c command) usage() string {
	return strings.Join(append([]string{"procsafe", c.name}, c.operands...), " ")
}

func (c command) printHelp(out io.Writer, flags *flag.FlagSet) {
	fmt.Fprintf(out, "Usage: %s [flags]\n\n%s.\n\n%s\n\nFlags:\n", c.usage(), c.summary, c.details)
	flags.SetOutput(out)
	flags.PrintDefaults()
	fmt.Fprintf(out, "\nExample:\n  %s\n", c.example)
}

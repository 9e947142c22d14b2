package tfcli

import (
	"cmp"

	"github.com/procsafe/procsafe/execx"
)

// ExecOptions fills the fields that opts leaves unset from
// [execx.TerraformOptions].
func ExecOptions(opts execx.Options) execx.Options {
	defaults := execx.TerraformOptions()
	opts.Grace = cmp.Or(opts.Grace, defaults.Grace)
	opts.Target = cmp.Or(opts.Target, defaults.Target)
	if opts.Signal == nil {
		opts.Signal = defaults.Signal
	}
	return opts
}

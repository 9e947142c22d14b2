// Package tfstop says how the tool is stopped unless a caller says otherwise. It is apart from
// package tf, which execx imports.
package tfstop

import (
	"cmp"

	"github.com/procsafe/procsafe/execx"
)

// WithDefaults fills the fields that opts leaves unset from
// [execx.TerraformOptions].
func WithDefaults(opts execx.Options) execx.Options {
	defaults := execx.TerraformOptions()
	opts.Grace = cmp.Or(opts.Grace, defaults.Grace)
	opts.Target = cmp.Or(opts.Target, defaults.Target)
	if opts.Signal == nil {
		opts.Signal = defaults.Signal
	}
	return opts
}

package tfrun

import (
	"cmp"
	"log/slog"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/tf/tfstop"
	"github.com/procsafe/procsafe/statelock"
)

// Options configure a [Runner]. The zero value caches providers, retries init,
// journals runs and releases no lock.
type Options struct {
	_ [0]func() // not comparable, so that it can grow

	// Exec says how every command is run and stopped. Fields that are unset come
	// from [execx.TerraformOptions]. Timeout and Kill hold for a whole call of
	// [Runner.Run], with its waits, retries and any force-unlock.
	Exec execx.Options

	// Cache configures init, and State the commands that can lock the state. A
	// field that is set in their own Exec overrides that of Exec above, except
	// for Kill. A Timeout there is for each start of the tool.
	Cache cachedir.Options
	State statelock.Options

	// CacheDir is the cache's directory. "" means "cache" in the Runner's.
	CacheDir string

	// Parallel is the most commands that run at once, among all processes that
	// share the Runner's directory. Others wait, in order. Zero means no cap.
	// The tool inherits its slot, so a killed runner's orphan still counts. A daemon that outlives the
	// call does not.
	Parallel int

	// Logger serves every layer that has none of its own. Nil logs nothing.
	Logger *slog.Logger
}

// forLayers completes Cache and State from the fields that they share.
func (o Options) forLayers() Options {
	o.Cache.Exec, o.Cache.Logger = o.layerExec(o.Cache.Exec), cmp.Or(o.Cache.Logger, o.Logger)
	o.State.Exec, o.State.Logger = o.layerExec(o.State.Exec), cmp.Or(o.State.Logger, o.Logger)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o
}

// layerExec returns the Exec of one layer: its own fields, then the Runner's.
// The Runner's Timeout is left out, since it travels in the call's context.
func (o Options) layerExec(own execx.Options) execx.Options {
	all := o.Exec
	own.Kill = cmp.Or(all.Kill, own.Kill)
	own.Grace = cmp.Or(own.Grace, all.Grace)
	own.Drain = cmp.Or(own.Drain, all.Drain)
	own.Signal = cmp.Or(own.Signal, all.Signal)
	own.Target = cmp.Or(own.Target, all.Target)
	own.Leftovers = cmp.Or(own.Leftovers, all.Leftovers)
	own.Watchdog = cmp.Or(own.Watchdog, all.Watchdog)
	own.WatchdogProgram = cmp.Or(own.WatchdogProgram, all.WatchdogProgram)
	own.Interrupted = cmp.Or(own.Interrupted, all.Interrupted)
	own.WaitOutput = cmp.Or(own.WaitOutput, all.WaitOutput)
	own.MaxMemory = cmp.Or(own.MaxMemory, all.MaxMemory)
	own.Cgroup = cmp.Or(own.Cgroup, all.Cgroup)
	own.Logger = cmp.Or(own.Logger, all.Logger, o.Logger)
	if own.OnStart == nil {
		own.OnStart = all.OnStart
	}
	return tfstop.WithDefaults(own)
}

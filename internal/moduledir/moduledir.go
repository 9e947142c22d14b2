// Package moduledir keeps .terraform/modules whole across an init or get that is stopped.
//
// The tools take a module for installed if modules.json has its record and its directory
// exists. They empty the directory before they fetch, and write modules.json last. So a
// stopped run leaves an empty or partial directory under the old record, and a plan then
// destroys the module's resources.
//
// Hence a marker lies in the data directory from before the tool starts until it has ended
// in order. With no marker, nothing is checked and nothing is changed. Otherwise:
//
//  1. A module that still has the sentinel which the run put there is left alone (watch.go).
//  2. So is every module after a success, unless git could not write it.
//  3. Any other must be shown to be whole and what its record says (judge.go), or is set aside.
//  4. Only the call that backed modules up puts them back, and only if that undoes all (backup.go).
package moduledir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

// ErrUnfinished means that a stopped run has left its marker.
var ErrUnfinished = errors.New("an init or get was stopped in this workspace, and its modules may be incomplete: run init")

// Variable names the run in the environment of the tool, and so of all that it starts.
const Variable = "PROCSAFE_INSTALL"

// An Outcome is how the tool ended.
type Outcome int

// Stopped is by a signal, a cancel or a limit. Failed includes a tool that never started.
const (
	Succeeded Outcome = iota
	Failed
	Stopped
)

// IsStop reports the exit code of a process that a signal has ended, or of a shell whose child it was.
func IsStop(exitCode int) bool { return exitCode < 0 || exitCode > 128 }

// An Install is one run of init or get: [Lock], Begin, the tool, End, Unlock. Its methods do
// nothing on nil, which stands for a run that needs no marker or can have none.
type Install struct {
	data     dataDir
	id       string
	turn     *alive.Hold // on the data directory; the tool inherits it
	created  []string    // directories that Lock made, the innermost first
	orphans  bool        // the tool may have left some
	setAside []string    // paths that Report has yet to log

	running       *alive.Hold // on the marker; this process's alone
	before        marker
	dir, manifest disk.Stamp // as the tool found them
}

// Lock waits for other runs in the workspace and for the orphans of a stopped one, and
// mends what that has left. It calls onWait before each wait. If the mending fails, the
// error matches [ErrUnfinished].
func Lock(ctx context.Context, inv tf.Invocation, onWait func()) (*Install, error) {
	in := &Install{data: dataDir{inv}, id: rand.Text()}
	if in.isNested() || in.needsEmptyRoot() {
		return nil, nil
	}
	if err := in.takeTurn(ctx, onWait); err != nil {
		in.Unlock()
		if isUnwritable(err) {
			return nil, nil // the tool can change nothing either, and says so if it has to
		}
		return nil, err
	}
	if err := in.recover(ctx, onWait); err != nil {
		in.Unlock()
		if ctx.Err() == nil {
			err = fmt.Errorf("%w: %w", ErrUnfinished, err)
		}
		return nil, err
	}
	return in, nil
}

// isNested reports that the caller is itself the tool of a run in this workspace, as a
// stand-in for terraform can be. It would wait for its own parent.
func (in *Install) isNested() bool {
	id := in.data.inv.Getenv(Variable)
	if id == "" {
		return false
	}
	found, err := in.data.readMarker()
	return err == nil && found.ID == id && in.data.isRunning()
}

// needsEmptyRoot reports an init that would refuse a root in which we made its data directory.
func (in *Install) needsEmptyRoot() bool {
	inside, err := filepath.Rel(in.data.inv.Dir, in.data.inv.DataDir)
	return in.data.inv.Value("from-module") != "" && err == nil && filepath.IsLocal(inside) && inside != ".terraform"
}

// recover leaves the modules fit for any tool. A marker stays until a run has ended in order.
func (in *Install) recover(ctx context.Context, onWait func()) error {
	// The lock on a directory does not reach another host.
	if err := await(ctx, onWait, in.data.isRunning); err != nil {
		return err
	}
	left, err := in.data.readMarker()
	if disk.IsAbsent(err) && disk.Exists(in.data.path(runningFile)) {
		left, err = marker{Boot: bootID()}, nil
	}
	if disk.IsAbsent(err) || left.Mended {
		return nil
	} else if err != nil {
		return err
	}
	if err := await(ctx, onWait, func() bool { return hasProcesses(left.ID) }); err != nil {
		return err
	}
	if err := disk.RefreshTree(ctx, in.data.path("")); err != nil {
		return err
	}
	return in.mend(ctx, left)
}

// mend settles a stopped run, of which no process is left.
func (in *Install) mend(ctx context.Context, left marker) error {
	if _, err := in.settle(ctx, left, Stopped); err != nil {
		return err
	}
	hold, err := in.data.writeMarker(marker{Version: formatVersion, Mended: true})
	if err == nil {
		in.data.unwatch(left)
	}
	return errors.Join(err, hold.Revoke(), disk.Remove(in.data.path(runningFile)))
}

// Begin comes just before the tool, which needs the context and the variables that it returns.
func (in *Install) Begin(ctx context.Context) (context.Context, map[string]string, error) {
	if in == nil {
		return ctx, nil, nil
	}
	if _, err := ForgetLastInit(in.data.inv); err != nil && !isUnwritable(err) {
		return ctx, nil, err
	}
	found, err := in.data.readManifest()
	in.before = marker{Version: formatVersion, ID: in.id, Boot: bootID(), Torn: errors.Is(err, errTorn)}
	if err == nil {
		in.before.Modules, err = in.data.watch(ctx, found.Modules)
	}
	if err == nil || in.before.Torn { // that is for the tool to report
		in.running, err = in.data.writeMarker(in.before)
	}
	if err != nil {
		if in.data.unwatch(in.before); isUnwritable(err) {
			err = nil
		}
		return ctx, nil, err
	}
	in.data.pad(true)
	in.dir, in.manifest = stampOf(in.data.path("")), stampOf(in.data.path(manifestFile))
	return alive.With(ctx, in.turn), map[string]string{Variable: in.id}, nil
}

func upgrades(inv tf.Invocation) bool {
	return inv.Bool("get", true) && inv.Bool("upgrade", false) || inv.Subcommand == "get" && inv.Bool("update", false)
}

// End comes after the tool, and ignores a cancel. After a run that ended in order, nil means
// that what it has installed is whole and on the disk.
func (in *Install) End(ctx context.Context, outcome Outcome) error {
	if in == nil || in.running == nil {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	running := in.running
	defer running.Revoke() //nolint:errcheck // it only closes a file that is flushed
	in.running = nil
	if outcome == Stopped {
		if in.orphans = !canSeeProcesses() || hasProcesses(in.id); in.orphans {
			return nil
		}
		return in.mend(ctx, in.before)
	}
	if outcome == Failed && in.brokeOff() {
		if in.orphans = hasProcesses(in.id); in.orphans {
			return nil
		}
	}
	changed, err := in.settle(ctx, in.before, outcome)
	if err != nil && !errors.Is(err, errUnwritten) {
		return err
	}
	err = errors.Join(err, disk.Unlink(in.data.markerPath()))
	if changed || len(in.before.Modules) > 0 {
		err = errors.Join(err, disk.FlushDir(in.data.inv.DataDir))
	}
	if !disk.Exists(in.data.markerPath()) {
		in.data.unwatch(in.before)
	}
	return err
}

// brokeOff reports that the tool may have changed modules and not their records. Newer versions
// fail in that way, and a wrapper or a second interrupt makes a stop look like a failure.
func (in *Install) brokeOff() bool {
	return stampOf(in.data.path(manifestFile)).Same(in.manifest) && !stampOf(in.data.path("")).Same(in.dir)
}

// Report logs, once, where files of a module have been put.
func (in *Install) Report(ctx context.Context, log *slog.Logger) {
	if in == nil || log == nil {
		return
	}
	for _, path := range in.setAside {
		log.WarnContext(ctx, "set aside a module that an init may have left incomplete", "path", path)
	}
	in.setAside = nil
}

// Unlock ends the turn, except for orphans that have inherited it.
func (in *Install) Unlock() {
	if in == nil {
		return
	}
	_ = in.End(context.Background(), Failed) // if the tool was never started; else the marker stays
	for _, dir := range in.created {
		_ = os.Remove(dir) // only if it is empty: the plain tool would not have made it
	}
	if in.orphans {
		_ = in.turn.Release() // nothing was written through it
	}
	_ = in.turn.Revoke() // a credential cache may stay
}

// Check returns [ErrUnfinished] if a stopped run has left its marker, and no other is at work.
func Check(inv tf.Invocation) error {
	d := dataDir{inv}
	for {
		seen, err := disk.StampOf(d.markerPath())
		if err != nil {
			return d.checkRunningFile()
		} else if d.isRunning() {
			return nil
		}
		// A run that has just ended in order has let go of the marker too.
		if now, err := disk.StampOf(d.markerPath()); err == nil && now.Same(seen) {
			return ErrUnfinished
		}
	}
}

// A dataDir is the .terraform of one command: its modules, their records and the marker. Unlike
// an [Install] it holds no lock and remembers nothing.
type dataDir struct{ inv tf.Invocation }

// path is of something in the directory of the modules.
func (d dataDir) path(name ...string) string {
	return filepath.Join(d.inv.DataDir, "modules", filepath.Join(name...))
}

// stampOf is zero for what is not there.
func stampOf(path string) disk.Stamp {
	stamp, _ := disk.StampOf(path)
	return stamp
}

func isUnwritable(err error) bool {
	return disk.IsAbsent(err) || errors.Is(err, fs.ErrExist) || disk.IsUnwritable(err)
}

package workspace

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/internal/tf"
)

const formatVersion = 1

// A record describes the last init of a workspace.
type record struct {
	Version int    `json:"version"`
	Digest  string `json:"digest"`

	// Others are the variables of which nothing is known, and Idle those that have changed to no effect.
	Others map[string]string `json:"others,omitempty"`
	Idle   []string          `json:"idle,omitempty"`

	Providers map[string]linkedFile `json:"providers,omitempty"`
}

// A Repeat tells that an init would do nothing: the last one in the workspace had the
// same inputs, and what it left is still there. A local state has to need nothing more (repeat_state.go).
//
// An init that succeeds leaves a record with one digest of both (repeat_snapshot.go), provided that no
// input changed while it ran, and that its result is final (repeat_result.go). Every init or get removes
// the record before its tool starts, so none outlives a failure or a kill. Whatever cannot be
// read or understood is a reason to run the tool, and never an init's error.
type Repeat struct {
	inv  tf.Invocation
	tool string
	key  string

	last   record // zero if there is none
	before *snapshot
}

// NewRepeat reads the workspace for an init by the executable tool. key is a secret of the cache: without
// it, whoever reads a record could guess a password from its digest, and a checkout could bring
// a record along. The error says why this init can be neither skipped nor recorded.
func NewRepeat(ctx context.Context, inv tf.Invocation, tool, key string) (*Repeat, error) {
	if err := checkArguments(inv); err != nil {
		return nil, err
	}
	r := &Repeat{inv: inv, tool: tool, key: key}
	var err error
	if r.before, err = takeSnapshot(ctx, inv, tool); err != nil {
		return nil, err
	}
	// The record is read last: an init that has begun meanwhile has removed it.
	path := moduledir.LastInitPath(inv)
	text, err := disk.ReadFresh(path, maxFileSize)
	if err == nil {
		r.last, _, err = disk.Decode[record](path, text, formatVersion)
	}
	if err != nil && !disk.IsAbsent(err) {
		return nil, err
	}
	return r, nil
}

// harmless are the options with which an init does the same again. Any other, such as -upgrade,
// -reconfigure or -json, asks for work or for output that only the tool can give.
var harmless = []string{
	"backend", "backend-config", "compact-warnings", "consolidate-errors", "consolidate-warnings", "get",
	"ignore-remote-version", "input", "lock", "lock-timeout", "lockfile", "no-color", "plugin-dir",
	"test-directory", "var", "var-file",
}

// switches are harmless when they are off, as in terraform-exec's -upgrade=false.
var switches = []string{"force-copy", "json", "migrate-state", "reconfigure", "upgrade"}

func checkArguments(inv tf.Invocation) error {
	if inv.Subcommand != "init" || len(inv.Operands()) > 0 || inv.ReadsOnce() {
		return errors.New("it has an operand, or reads a pipe")
	}
	for name, value := range inv.Options() {
		on, err := strconv.ParseBool(value)
		isOff := slices.Contains(switches, name) && err == nil && !on
		if !isOff && !slices.Contains(harmless, name) {
			return errors.New("an option asks for the tool")
		}
	}
	return nil
}

// Skip reports whether the init can be skipped, and if so notes in the workspace that it was.
func (r *Repeat) Skip() bool {
	if !r.isUnchanged() {
		return false
	}
	path := moduledir.SkippedInitPath(r.inv)
	noted, readErr := disk.ReadLimited(path, maxFileSize)
	checked, err := r.checkLocalState(string(noted))
	if err == nil && (readErr != nil || checked != string(noted)) {
		_ = disk.ReplaceUnflushed(path, []byte(checked), 0o644) // or else the state is read again
	}
	return err == nil
}

func (r *Repeat) isUnchanged() bool {
	now := r.describe(r.before)
	for path, file := range now.Providers {
		if file.wasWrittenSince(r.last.Providers[path]) {
			return false
		}
	}
	matters := func(name string) bool { return !slices.Contains(r.last.Idle, name) }
	return now.Digest == r.last.Digest && !slices.ContainsFunc(differing(now.Others, r.last.Others), matters)
}

// Begin comes before the tool. It reads the local modules that no init has listed yet.
func (r *Repeat) Begin(ctx context.Context) {
	for _, dir := range Scan(ctx, r.inv.Dir).Dirs {
		r.before.addLocalModule(dir)
	}
}

// Record comes when the init has succeeded, and all that it left is on the disk. The error says
// why the next one will run too.
func (r *Repeat) Record(ctx context.Context, packages store.Packages) error {
	after, err := takeSnapshot(ctx, r.inv, r.tool)
	if err != nil {
		return err
	}
	if err := errors.Join(r.before.err, after.checkInputsAgainst(r.before)); err != nil {
		return err
	}
	if err := checkProviders(ctx, r.inv, after, packages); err != nil {
		return err
	}
	if err := checkNoFileIsRead(ctx, r.inv, after.moduleDirs); err != nil {
		return err
	}
	next := r.describe(after)
	if next.Digest == r.last.Digest {
		next.Idle = Union(r.last.Idle, differing(next.Others, r.last.Others))
	}
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	_ = os.Remove(moduledir.SkippedInitPath(r.inv)) // a stale one costs a needless piece of advice
	time.Sleep(after.newest.Unsettled(time.Now()))  // or else the caller's next edit could leave a file's times as they are
	return disk.ReplaceUnflushed(moduledir.LastInitPath(r.inv), text, 0o644)
}

func (r *Repeat) describe(s *snapshot) record {
	described := record{Version: formatVersion, Others: map[string]string{}, Providers: s.providers}
	var facts []string
	for _, name := range slices.Sorted(maps.Keys(s.parts)) {
		facts = append(facts, name, s.parts[name].content.String())
	}
	variables := variablesOf(r.inv)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		switch bearingOf(name) {
		case bears:
			facts = append(facts, name, variables[name])
		case mayBear:
			described.Others[r.digest(name)] = r.digest(name, variables[name])
		case bearsNot:
		}
	}
	described.Digest = r.digest(facts...)
	return described
}

func (r *Repeat) digest(facts ...string) string {
	mac := hmac.New(sha256.New, []byte(r.key))
	_, _ = fmt.Fprintf(mac, "%q", facts) // a hash takes every write
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// differing returns the names that only one of the maps has, or that have two values.
func differing(a, b map[string]string) (names []string) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		if a[name] != b[name] {
			names = append(names, name)
		}
	}
	return names
}

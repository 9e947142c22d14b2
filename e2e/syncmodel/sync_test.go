//go:build linux

package syncmodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// An outcome is what the driver prints.
type outcome struct {
	Commit, Error          string
	LocalChanges, Conflict bool

	halted bool // the model killed or cancelled it, and it did not succeed
}

// sync makes one Sync and judges it. Most flags are fields of Source or Options. With -id, Rev is the id of the
// commit, or with -parent of its parent. The others stop it: see stop_test.go.
func (w *world) sync(a action) {
	tip, rev := w.remote.refs[a.object], a.object
	if tip == nil {
		return
	}
	if a.has("-id") {
		if a.has("-parent") && tip.parent != nil {
			tip = tip.parent
		}
		rev = w.remote.id(tip)
	}
	parents, merge := []string{w.remote.id(tip)}, ""
	if other := w.remote.refs[a.value("-merge:")]; other != nil && other != tip {
		parents, merge = append(parents, w.remote.id(other)), a.value("-merge:")
	}
	target := w.freshClone(parents, a.value("-sparse:"), a.has("-submodules"))
	if target == nil {
		return
	}
	depth, _ := strconv.Atoi(a.value("-depth:"))
	source := map[string]any{
		"URL": w.remote.url(), "Rev": rev, "Depth": depth, "Merge": merge, "Branch": a.value("-branch:"),
		"Force": a.has("-force"), "Discard": a.has("-discard"), "Tags": a.has("-tags"), "Submodules": target.submodules,
	}
	options := map[string]any{"Git": w.program}
	if target.cone != "" {
		options["Sparse"] = strings.Split(target.cone, ",")
	}
	if a.has("-mirrors") {
		options["Mirrors"] = filepath.Join(w.home, "mirrors")
	}

	j := w.newJudge(a, target)
	j.outcome = w.drive(a, w.dir, w.encode(options), w.encode(source))
	j.judge()
}

func (w *world) encode(fields map[string]any) string {
	text, err := json.Marshal(fields)
	w.check(err)
	return string(text)
}

func (w *world) drive(a action, args ...string) (o outcome) {
	// A file, since orphans would keep a pipe open.
	log, err := os.CreateTemp(w.home, "log")
	w.check(err)
	defer log.Close()
	var stdout bytes.Buffer
	cmd := exec.Command(w.driver, args...)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr = w.env, w.home, &stdout, log
	hit := false
	if a.stops() {
		hit, err = w.runAndStop(cmd, a)
	} else {
		err = cmd.Run()
	}
	if err == nil {
		err = json.Unmarshal(stdout.Bytes(), &o)
	}
	if err != nil {
		o.Error = fmt.Sprint("the driver ended: ", err)
	}
	w.spend(cmd.ProcessState)
	o.halted = hit && o.Error != ""
	logged, err := os.ReadFile(log.Name())
	w.check(err)
	w.logf("%s  = %s%s", logged, o.Commit, o.Error)
	return o
}

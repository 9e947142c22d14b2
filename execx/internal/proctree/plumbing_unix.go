//go:build unix

package proctree

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

// A descriptor is one that a member has open.
type descriptor struct {
	number int
	path   string // under /proc
	target string // such as "pipe:[1234]"
	reads  bool
}

func (d descriptor) isPipe() bool   { return strings.HasPrefix(d.target, "pipe:") }
func (d descriptor) isOutput() bool { return d.isPipe() && (d.number == 1 || d.number == 2) }

func (d descriptor) isRegular() bool {
	info, err := os.Stat(d.path)
	return err == nil && info.Mode().IsRegular()
}

// A plumbing is how pipes join the members.
type plumbing struct {
	open       map[*actor][]descriptor // no entry if they cannot be read
	outputs    map[string]bool         // the pipes that are a member's stdout or stderr
	fromTarget map[string]bool         // those through which a target's output flows
	toTarget   map[string]bool         // the pipes that a target reads
}

func plumbingOf(everyone cast) plumbing {
	p := plumbing{map[*actor][]descriptor{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, a := range everyone.all {
		if descriptors, err := descriptorsOf(a.PID); err == nil {
			p.open[a] = descriptors
		}
		for _, d := range p.open[a] {
			p.outputs[d.target] = p.outputs[d.target] || d.isOutput()
			p.toTarget[d.target] = p.toTarget[d.target] || a.Target && d.isPipe() && d.reads
		}
	}
	// Follow the output from filter to filter, until no further pipe is found.
	for known := -1; known != len(p.fromTarget); {
		known = len(p.fromTarget)
		for _, a := range everyone.where(func(a *actor) bool { return a.Target || len(p.toolOutputsReadBy(a)) > 0 }) {
			for _, d := range p.open[a] {
				if d.isOutput() {
					p.fromTarget[d.target] = true
				}
			}
		}
	}
	return p
}

func descriptorsOf(pid int) (all []descriptor, err error) {
	entries, err := os.ReadDir(proctable.Path(pid, "fd"))
	for _, entry := range entries {
		d := descriptor{path: proctable.Path(pid, "fd/"+entry.Name())}
		d.number, _ = strconv.Atoi(entry.Name())
		d.target, _ = os.Readlink(d.path)          // it has been closed
		if link, err := entry.Info(); err == nil { // its mode is that of the descriptor
			d.reads = link.Mode()&0o400 != 0
		}
		all = append(all, d)
	}
	return all, err
}

func (p plumbing) toolOutputsReadBy(a *actor) []descriptor {
	isOther := func(d descriptor) bool { return !d.reads || !p.fromTarget[d.target] }
	return slices.DeleteFunc(slices.Clone(p.open[a]), isOther)
}

// isFilter reports whether a, like tee, has another member's output as its input.
func (p plumbing) isFilter(a *actor) bool {
	return slices.ContainsFunc(p.open[a], func(d descriptor) bool { return d.number == 0 && p.outputs[d.target] })
}

// readsMember reports whether a has any member's output open, as for $(…).
func (p plumbing) readsMember(a *actor) bool {
	return slices.ContainsFunc(p.open[a], func(d descriptor) bool { return d.reads && p.outputs[d.target] })
}

// servesTool reports whether pausing a could block a target. Terragrunt reads the
// tool's output, and may serve its providers on a socket.
func (p plumbing) servesTool(a *actor) bool {
	descriptors, readable := p.open[a]
	return !readable || slices.ContainsFunc(descriptors, func(d descriptor) bool {
		switch {
		case d.isPipe() && d.reads:
			return p.fromTarget[d.target]
		case d.isPipe():
			return p.toTarget[d.target]
		}
		ownSocket := d.number > 2 && strings.HasPrefix(d.target, "socket:")
		return !a.isShell && (ownSocket || d.target == "/dev/ptmx")
	})
}

// heldPipes are ends of the members' pipes that a stop has opened. One that cannot
// be opened, as another user's, goes without.
type heldPipes struct{ readEnds, writeEnds []*os.File }

// keepWritable saves a process from SIGPIPE if the reader of its output goes too, as
// in a cancelled job. The pipe is not read, which would rob a reader that stays.
func (h *heldPipes) keepWritable(pid int) {
	for _, fd := range []string{"fd/1", "fd/2"} {
		h.readEnds = appendPipe(h.readEnds, proctable.Path(pid, fd), os.O_RDONLY)
	}
}

// keepOpen puts off the end of the pipes for their reader, until letEnd.
func (h *heldPipes) keepOpen(pipes []descriptor) {
	for _, pipe := range pipes {
		h.writeEnds = appendPipe(h.writeEnds, pipe.path, os.O_WRONLY)
	}
}

func appendPipe(ends []*os.File, path string, access int) []*os.File {
	pipe, err := os.Stat(path)
	isSame := func(end *os.File) bool {
		held, err := end.Stat()
		return err == nil && os.SameFile(held, pipe)
	}
	if err != nil || pipe.Mode()&os.ModeNamedPipe == 0 || slices.ContainsFunc(ends, isSame) {
		return ends
	}
	if end, err := os.OpenFile(path, access|unix.O_NONBLOCK, 0); err == nil {
		return append(ends, end)
	}
	return ends
}

// letEnd is for when the tools have ended.
func (h *heldPipes) letEnd() {
	cmdutil.CloseAll(slices.Concat(h.readEnds, h.writeEnds)...)
	*h = heldPipes{}
}

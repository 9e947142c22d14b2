package twins

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/procsafe/procsafe/internal/testkit"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// A pair is the two worlds of a story.
type pair struct {
	story       story
	procsafe    string
	upstream    *upstream
	plain, ours *world

	current, other *workspace
	workspaces     int
	files          files // as both worlds had them after the last step
}

// A workspace has the same name in both worlds.
type workspace struct {
	name       string
	unfinished bool     // a command that installs was killed here, and none through procsafe has succeeded since
	written    []string // the modules that such commands changed, as [partOf] names them
}

// A scene is one step as it went in both worlds.
type scene struct {
	plain, ours outcome
	before      files
	workspace   workspace // as it was before

	args         []string // of a command through procsafe
	registryDown bool
	retried      bool   // the plain world's user ran the command again after a lost connection
	firstTry     string // the stdout of the attempt that failed
}

// An outcome is a result and the files that it left.
type outcome struct {
	result
	files files
}

// report describes the differences of a step that no row allows.
func (s *scene) report(differences []difference) string {
	var text strings.Builder
	text.WriteString("the worlds differ:\n")
	for _, d := range differences {
		plain, ours := strings.SplitAfter(d.plain, "\n"), strings.SplitAfter(d.ours, "\n")
		for len(plain) > 1 && len(ours) > 1 && plain[0] == ours[0] {
			plain, ours = plain[1:], ours[1:]
		}
		fmt.Fprintf(&text, "%s\n  plain: %.700q\n  ours:  %.700q\n", d.what, strings.Join(plain, ""), strings.Join(ours, ""))
	}
	fmt.Fprintf(&text, "plain stderr: %.900q\nour stderr: %.900q\n", s.plain.stderr, s.ours.stderr)
	if campaign.Replaying() {
		fmt.Fprintf(&text, "plain stdout:\n%s\nour stdout:\n%s", s.plain.stdout, s.ours.stdout)
	}
	return text.String()
}

// A stage has what all stories share.
type stage struct {
	tools    map[string]string // their paths
	procsafe string
}

// play returns a nil failure if the worlds stay alike, and the rows of the table that they needed.
func (st stage) play(_ *testing.T, s story) (_ *storykit.Failure, met []string) {
	dir := must(os.MkdirTemp("", "twins"))
	defer os.RemoveAll(dir)
	p := &pair{story: s, procsafe: st.procsafe, upstream: startUpstream(dir), current: &workspace{name: "w0"}}
	defer p.upstream.close()

	tool := st.tools[s.tool]
	front := []string{st.procsafe, s.tool}
	if s.route == library {
		front = testkit.Helper("runner", tool).Args
	}
	p.plain, p.ours = newWorld(s, p.upstream, tool, tool), newWorld(s, p.upstream, tool, front...)
	for _, w := range []*world{p.plain, p.ours} {
		defer w.Close()
		write(w.path("w0", "main.tf"), "variable \"note\" {\n  default = \"unset\"\n}\noutput \"note\" {\n  value = var.note\n}\n")
	}

	for i, step := range s.Steps {
		scene := verbs[step[0]].do(p, step[1:])
		differences, rows := excuse(scene, scene.differences())
		met = append(met, rows...)
		differences = slices.DeleteFunc(differences, func(d difference) bool { return !campaign.Heeds(d.what) })
		if len(differences) > 0 {
			s.Steps = s.Steps[:i+1]
			return &storykit.Failure{Plot: s.Plot, Kind: differences[0].kind(), Report: scene.report(differences)}, met
		}
		p.align(scene)
	}
	return nil, met
}

func (p *pair) dataDir() string {
	if p.story.Has(withDataDir) {
		return "data"
	}
	return ".terraform"
}

// branch makes a new workspace from the current one, in both worlds, and goes there.
func (p *pair) branch(derive func(from, to string)) {
	p.workspaces++
	next := *p.current
	next.name = fmt.Sprint("w", p.workspaces)
	for _, w := range []*world{p.plain, p.ours} {
		derive(w.path(p.current.name), w.path(next.name))
	}
	p.current, p.other = &next, p.current
}

// observe returns the scene that act fills in, with the files that it leaves.
func (p *pair) observe(act func(*scene)) *scene {
	s := &scene{before: p.files, workspace: *p.current}
	act(s)
	s.plain.files, s.ours.files = p.plain.snapshot(), p.ours.snapshot()
	return s
}

// command runs a command in our world with that front, and then in the plain one. If
// source is set, a transfer from it is killed or dropped.
func (p *pair) command(front, args []string, source string, kill bool) *scene {
	here := p.current
	newTrap := func() *trap { return &trap{source: source, holds: kill, sprung: make(chan struct{})} }
	s := p.observe(func(s *scene) {
		if !slices.Equal(front, p.plain.front) {
			s.args, s.registryDown = args, p.upstream.down[registryName]
		}
		s.ours.result = p.ours.run(front, here.name, args, newTrap())
		if s.refusedAsUnfinished() {
			return // and the plain world's user, who cannot be warned, is lucky
		}
		if !s.ours.trapped {
			source = "" // the cache spared us the transfer
		}
		s.plain.result = p.plain.run(p.plain.front, here.name, args, newTrap())
		if s.retried = s.plain.trapped && !kill && args[0] == "init"; s.retried {
			s.firstTry = s.plain.stdout
			s.plain.result = p.plain.run(p.plain.front, here.name, args, nil)
		}
	})
	if slices.Contains(args, "-out="+planFile) && s.plain.code == 0 && s.ours.code == 0 {
		s.plain.stdout += p.plain.run(p.plain.front, here.name, []string{"show", "-json", planFile}, nil).stdout
		s.ours.stdout += p.ours.run(p.plain.front, here.name, []string{"show", "-json", planFile}, nil).stdout
	}
	switch {
	case s.ours.code == killed:
		here.unfinished = true
		for _, d := range slices.Concat(compareFiles(s.before, s.plain.files), compareFiles(s.before, s.ours.files)) {
			here.written = append(slices.Clip(here.written), partOf(d.what))
		}
	case s.ours.code == 0 && s.is("init", "get") && !slices.Contains(args, "-get=false"):
		here.unfinished, here.written = false, nil
	}
	return s
}

// align gives the plain world our files where they were allowed to differ, so that the story can go on.
func (p *pair) align(s *scene) {
	differences := compareFiles(s.plain.files, s.ours.files)
	for _, d := range differences {
		check(os.RemoveAll(p.plain.path(d.what)))
	}
	for _, d := range differences {
		switch from, to := p.ours.path(d.what), p.plain.path(d.what); d.ours {
		case absent:
		case directory:
			check(os.MkdirAll(to, 0o755))
		default:
			if text, err := os.ReadFile(from); err == nil { // a link to nothing stays a difference
				write(to, string(text))
				check(os.Chmod(to, must(os.Stat(from)).Mode()|0o200))
			}
		}
	}
	p.files = maps.Clone(s.ours.files)
}

// is reports whether the step ran one of the subcommands through procsafe.
func (s *scene) is(subcommands ...string) bool {
	return len(s.args) > 0 && slices.Contains(subcommands, s.args[0])
}

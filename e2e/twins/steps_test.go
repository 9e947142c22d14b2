package twins

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

const (
	lockFile = ".terraform.lock.hcl"
	planFile = "tfplan"
)

// A verb is a kind of step. One that runs a command returns what that did in both worlds.
type verb struct {
	words int // the fewest that follow it
	do    func(p *pair, words []string) *scene
}

var verbs = map[string]verb{
	// run ARGS goes through procsafe in our world; plain ARGS is the bare tool in both.
	"run":   {1, func(p *pair, args []string) *scene { return p.command(p.ours.front, args, "", false) }},
	"plain": {1, func(p *pair, args []string) *scene { return p.command(p.plain.front, args, "", false) }},
	// kill SOURCE ARGS and drop SOURCE ARGS are run, with a kill or a lost connection in a transfer.
	"kill": {2, func(p *pair, words []string) *scene { return p.command(p.ours.front, words[1:], words[0], true) }},
	"drop": {2, func(p *pair, words []string) *scene { return p.command(p.ours.front, words[1:], words[0], false) }},

	"module":   {2, inBoth(editModule)},   // NAME WAY, or NAME none
	"provider": {2, inBoth(editProvider)}, // NAME CONSTRAINT, or NAME none
	"resource": {1, inBoth(func(_ *pair, dir string, words []string) {
		write(dir+"/resource.tf", fmt.Sprintf("resource \"terraform_data\" \"root\" {\n  input = %q\n}\n", words[0]))
	})},
	"backend": {0, inBoth(func(_ *pair, dir string, _ []string) {
		write(dir+"/backend.tf", "terraform {\n  backend \"local\" {}\n}\n")
	})},
	"touch":  {2, inBoth(touchModule)}, // NAME rewrite, add or delete
	"remove": {1, inBoth(remove)},      // data, modules, providers, lock, or the lock file's h1 or zh
	"cut": {0, inBoth(func(p *pair, dir string, _ []string) {
		_ = os.Truncate(filepath.Join(dir, p.dataDir(), "terraform.tfstate"), 20) // there may be none
	})},

	"move": {3, once(func(p *pair, words []string) { p.upstream.move(words[0], words[1], must(strconv.Atoi(words[2]))) })},
	"publish": {2, once(func(p *pair, words []string) {
		p.upstream.registry.Withdraw(release(words[0], words[1]))
		check(p.upstream.registry.Publish(release(words[0], words[1])))
	})},
	"withdraw":  {2, once(func(p *pair, words []string) { p.upstream.registry.Withdraw(release(words[0], words[1])) })},
	"republish": {2, once(func(p *pair, words []string) { check(p.upstream.registry.Republish(release(words[0], words[1]))) })},
	"down":      {1, once(func(p *pair, words []string) { p.upstream.locked(func() { p.upstream.down[words[0]] = true }) })},
	"up":        {0, once(func(p *pair, _ []string) { p.upstream.locked(func() { clear(p.upstream.down) }) })},

	// The story goes on in the new workspace, until switch returns to the one before.
	"rename": {0, once(func(p *pair, _ []string) {
		p.branch(func(from, to string) { check(os.Rename(from, to)) })
		p.other = nil
	})},
	"copy":     {0, once(func(p *pair, _ []string) { p.branch(copyTree) })},
	"checkout": {0, once(checkout)},
	"switch": {0, once(func(p *pair, _ []string) {
		if p.other != nil {
			p.current, p.other = p.other, p.current
		}
	})},

	"prune": {0, func(p *pair, _ []string) *scene {
		return p.observe(func(s *scene) {
			cmd := exec.Command(p.procsafe, "prune", "-max-size", "0")
			cmd.Env = p.ours.Env
			if out, err := cmd.CombinedOutput(); err != nil {
				s.ours.code, s.ours.stderr = 1, string(out)
			}
		})
	}},
	"wipe": {0, func(p *pair, _ []string) *scene {
		return p.observe(func(*scene) { check(os.RemoveAll(p.ours.procsafeDir())) })
	}},
}

func once(do func(p *pair, words []string)) func(*pair, []string) *scene {
	return func(p *pair, words []string) *scene {
		return p.observe(func(*scene) { do(p, words) })
	}
}

// inBoth makes a change in the current workspace of each world.
func inBoth(change func(p *pair, dir string, words []string)) func(*pair, []string) *scene {
	return once(func(p *pair, words []string) {
		change(p, p.plain.path(p.current.name), words)
		change(p, p.ours.path(p.current.name), words)
	})
}

func editModule(p *pair, dir string, words []string) {
	text := ""
	if words[1] != "none" {
		text = moduleBlock(words[0], p.upstream.source(words[0], words[1]))
	}
	write(filepath.Join(dir, "module-"+words[0]+".tf"), text)
}

// editProvider requires a in the root module and any other in a local one. Only a has a resource.
func editProvider(_ *pair, dir string, words []string) {
	name, file, block := words[0], "provider-"+words[0]+".tf", tfrig.Uses
	if name != "a" {
		write(filepath.Join(dir, file), moduleBlock(name, "./"+name))
		file, block = name+"/main.tf", tfrig.Requires
	}
	text := ""
	if words[1] != "none" {
		text = block(release(name, words[1]))
	}
	write(filepath.Join(dir, file), text)
}

// touchModule changes an installed module, as a person does, or a plan that builds an archive there.
func touchModule(p *pair, dir string, words []string) {
	dir = filepath.Join(dir, p.dataDir(), "modules", words[0])
	if _, err := os.Stat(dir + "/main.tf"); err != nil {
		return
	}
	switch words[1] {
	case "rewrite":
		write(filepath.Join(dir, payloadFile), "rewritten\n")
	case "add":
		write(dir+"/added.tf", "resource \"terraform_data\" \"added\" {}\n")
	case "delete":
		check(os.RemoveAll(filepath.Join(dir, payloadFile)))
	}
}

func remove(p *pair, dir string, words []string) {
	switch what := words[0]; what {
	case "lock":
		check(os.RemoveAll(filepath.Join(dir, lockFile)))
	case "h1", "zh":
		if text, err := os.ReadFile(filepath.Join(dir, lockFile)); err == nil {
			write(filepath.Join(dir, lockFile), regexp.MustCompile(`(?m)^ *"`+what+`:.*\n`).ReplaceAllString(string(text), ""))
		}
	case "data":
		check(os.RemoveAll(filepath.Join(dir, p.dataDir())))
	default:
		check(os.RemoveAll(filepath.Join(dir, p.dataDir(), what)))
	}
}

func copyTree(from, to string) { check(exec.Command("cp", "-a", from, to).Run()) }

// checkout is a copy with nothing installed, as a colleague's.
func checkout(p *pair, _ []string) {
	p.branch(func(from, to string) {
		copyTree(from, to)
		check(os.RemoveAll(filepath.Join(to, p.dataDir())))
	})
	p.current.unfinished = false
}

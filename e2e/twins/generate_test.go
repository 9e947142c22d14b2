package twins

import (
	"fmt"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// An author writes one story. It favours what the story has already named, since
// moving a ref that no module uses shows nothing.
type author struct {
	storykit.Dice
	story
	modules, providers []string
	refs               map[string]string // by module
	backend, savedPlan bool
	outage             bool
}

// generate returns the same story for the same seed and number.
func generate(seed, number uint64) story {
	a := &author{Dice: storykit.NewDice(seed, number), refs: map[string]string{}}
	a.tool, a.route = a.Pick("terraform", "tofu"), a.Pick(standIn, library)
	for _, option := range machineOptions {
		if a.Chance(10) {
			a.Options = append(a.Options, option)
		}
	}
	if a.Chance(70) {
		a.module()
	}
	if len(a.modules) == 0 || a.Chance(40) {
		a.provider()
	}
	if a.Chance(20) {
		a.module()
	}
	if a.backend = a.Chance(15); a.backend {
		a.add("backend")
	}
	// Most stories begin with a workspace that works, whoever made it.
	if a.Chance(60) && !a.backend {
		a.add(a.Pick("run", "run", "plain"), "init", a.Maybe(80, "-json"))
	} else {
		a.install()
	}
	for range 1 + a.IntN(3) {
		if a.outage && a.Chance(60) {
			a.add("up")
			a.outage = false
		}
		for range 1 + a.IntN(2) {
			a.change()
		}
		installs := a.Chance(75)
		if installs {
			a.install()
		}
		if !installs || a.Chance(40) {
			a.use()
		}
	}
	if a.Chance(25) { // the last draw, so that a story begins the same with it and without
		a.repeatInits()
	}
	return a.story
}

// repeatInits goes on with inits that can be skipped, and with changes between them that may forbid it.
func (a *author) repeatInits() {
	a.Options = append(a.Options, withSkip)
	if a.outage {
		a.add("up")
	}
	command := "run init " + a.Maybe(20, a.Pick("-lockfile=readonly", "-get=false", "-backend=false", "-no-color"))
	a.add(command)
	for range 2 {
		if a.Chance(60) {
			a.change()
		} else if a.Chance(50) {
			a.use()
		}
		a.add(command)
	}
	a.use()
}

func (a *author) add(words ...string) {
	a.Steps = append(a.Steps, strings.Fields(strings.Join(words, " ")))
}

func (a *author) module() {
	name := a.Pick(repositories...)
	a.modules = append(a.modules, name)
	a.refs[name] = a.Pick("main", "main", "main", "v1", "shallow", "head", "commit", "subdir")
	a.add("module", name, a.refs[name])
}

func (a *author) provider() {
	name := a.Pick("a", "a", "b")
	a.providers = append(a.providers, name)
	a.add("provider", name, a.Pick("1.0.0", "1.0.0", "1.1.0", ">=1.0.0", ">=1.0.0", "~>1.0.0"))
}

func (a *author) change() {
	switch kind := a.IntN(100); {
	case kind < 35 && len(a.modules) > 0:
		a.changeModule(a.Pick(a.modules...))
	case kind < 60 && len(a.providers) > 0:
		a.changeProvider(a.Pick(a.providers...))
	case kind < 60:
		a.changeModule(a.Pick(a.modules...))
	case kind < 68:
		a.add("resource", a.Pick("one", "two"))
	case kind < 71:
		a.provider()
	case kind < 74 && a.backend:
		a.add("cut")
	default:
		a.add(a.Pick("rename", "rename", "copy", "copy", "checkout", "checkout", "switch", "prune", "prune", "wipe",
			"remove data", "remove modules", "remove providers"))
	}
}

func (a *author) changeModule(name string) {
	switch kind := a.IntN(100); {
	case kind < 40:
		ref := "main"
		if slices.Contains([]string{"v1", "shallow"}, a.refs[name]) {
			ref = "v1"
		}
		a.add("move", name, ref, fmt.Sprint(1+a.IntN(revisions-1)))
	case kind < 65:
		a.add("touch", name, a.Pick("rewrite", "rewrite", "add", "delete"))
	case kind < 82:
		a.add("down", name)
		a.outage = true
	case kind < 96:
		a.module()
	default:
		a.add("module", name, "none")
	}
}

func (a *author) changeProvider(name string) {
	switch kind := a.IntN(100); {
	case kind < 15:
		a.add("publish", name, a.Pick("1.0.1", "2.0.0"))
	case kind < 40:
		a.add(a.Pick("withdraw", "republish"), name, a.Pick(firstVersions...))
	case kind < 60:
		a.add("down", registryName)
		a.outage = true
	case kind < 70:
		a.provider()
	case kind < 75:
		a.add("provider", name, "none")
	default:
		a.add("remove", a.Pick("lock", "lock", "lock", "h1", "zh"))
	}
}

// install adds a command that installs modules or providers.
func (a *author) install() {
	command := strings.Join([]string{"init", a.Maybe(80, "-json"), a.Maybe(20, "-upgrade"), a.Maybe(20,
		a.Pick("-lockfile=readonly", "-get=false", "-backend=false", "-reconfigure", "-no-color"))}, " ")
	if a.backend && a.Chance(70) {
		command += " -backend-config=path=" + a.Pick("one", "one", "two") + ".tfstate"
	}
	if len(a.modules) > 0 && a.Chance(10) {
		command = "get " + a.Maybe(50, "-update")
	}
	transfers := slices.Clone(a.modules)
	if len(a.providers) > 0 {
		transfers = append(transfers, registryName)
	}
	switch kind := a.IntN(100); {
	case kind < 18:
		a.add("plain", command)
	case kind < 30:
		a.add("kill", a.Pick(transfers...), command)
	case kind < 36:
		a.add("drop", a.Pick(transfers...), command)
	default:
		a.add("run", command)
	}
}

// use adds a command that reads what is installed.
func (a *author) use() {
	command := a.Pick("plan -json", "plan -json -detailed-exitcode", "plan -json -out="+planFile, "plan -json -out="+planFile,
		"apply -json -auto-approve", "apply -json -auto-approve", "apply -json -auto-approve -var=note=set",
		a.Pick("validate -json", "output -json", "show -json", "state list", "destroy -json -auto-approve",
			"workspace new other", "providers lock", "apply -json -auto-approve -refresh-only"))
	if a.savedPlan && a.Chance(60) {
		command = "apply -json " + planFile
	}
	a.savedPlan = strings.Contains(command, "-out=")
	a.add(a.Pick("run", "run", "run", "run", "run", "plain"), command)
}

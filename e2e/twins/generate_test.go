package twins

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// An author writes one story. It favours what the story has already named, since
// moving a ref that no module uses shows nothing.
type author struct {
	*rand.Rand
	story
	modules, providers []string
	refs               map[string]string // by module
	backend, savedPlan bool
	outage             bool
}

// generate returns the same story for the same seed and number.
func generate(seed, number uint64) story {
	a := &author{Rand: rand.New(rand.NewPCG(seed, number)), refs: map[string]string{}}
	a.tool, a.route = a.pick("terraform", "tofu"), a.pick(standIn, library)
	for _, option := range storyOptions {
		if a.chance(10) {
			a.options = append(a.options, option)
		}
	}
	if a.chance(70) {
		a.module()
	}
	if len(a.modules) == 0 || a.chance(40) {
		a.provider()
	}
	if a.chance(20) {
		a.module()
	}
	if a.backend = a.chance(15); a.backend {
		a.add("backend")
	}
	// Most stories begin with a workspace that works, whoever made it.
	if a.chance(60) && !a.backend {
		a.add(a.pick("run", "run", "plain"), "init", a.maybe(80, "-json"))
	} else {
		a.install()
	}
	for range 1 + a.IntN(3) {
		if a.outage && a.chance(60) {
			a.add("up")
			a.outage = false
		}
		for range 1 + a.IntN(2) {
			a.change()
		}
		installs := a.chance(75)
		if installs {
			a.install()
		}
		if !installs || a.chance(40) {
			a.use()
		}
	}
	return a.story
}

func (a *author) chance(percent int) bool     { return a.IntN(100) < percent }
func (a *author) pick(words ...string) string { return words[a.IntN(len(words))] }

func (a *author) add(words ...string) {
	a.steps = append(a.steps, strings.Fields(strings.Join(words, " ")))
}

// maybe returns the word that often, and else nothing.
func (a *author) maybe(percent int, word string) string {
	if a.chance(percent) {
		return word
	}
	return ""
}

func (a *author) module() {
	name := a.pick(repositories...)
	a.modules = append(a.modules, name)
	a.refs[name] = a.pick("main", "main", "main", "v1", "shallow", "head", "commit", "subdir")
	a.add("module", name, a.refs[name])
}

func (a *author) provider() {
	name := a.pick("a", "a", "b")
	a.providers = append(a.providers, name)
	a.add("provider", name, a.pick("1.0.0", "1.0.0", "1.1.0", ">=1.0.0", ">=1.0.0", "~>1.0.0"))
}

func (a *author) change() {
	switch kind := a.IntN(100); {
	case kind < 35 && len(a.modules) > 0:
		a.changeModule(a.pick(a.modules...))
	case kind < 60 && len(a.providers) > 0:
		a.changeProvider(a.pick(a.providers...))
	case kind < 60:
		a.changeModule(a.pick(a.modules...))
	case kind < 68:
		a.add("resource", a.pick("one", "two"))
	case kind < 71:
		a.provider()
	case kind < 74 && a.backend:
		a.add("cut")
	default:
		a.add(a.pick("rename", "rename", "copy", "copy", "checkout", "checkout", "switch", "prune", "prune", "wipe",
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
		a.add("touch", name, a.pick("rewrite", "rewrite", "add", "delete"))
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
		a.add("publish", name, a.pick("1.0.1", "2.0.0"))
	case kind < 40:
		a.add(a.pick("withdraw", "republish"), name, a.pick(firstVersions...))
	case kind < 60:
		a.add("down", registryName)
		a.outage = true
	case kind < 70:
		a.provider()
	case kind < 75:
		a.add("provider", name, "none")
	default:
		a.add("remove", a.pick("lock", "lock", "lock", "h1", "zh"))
	}
}

// install adds a command that installs modules or providers.
func (a *author) install() {
	command := strings.Join([]string{"init", a.maybe(80, "-json"), a.maybe(20, "-upgrade"), a.maybe(20,
		a.pick("-lockfile=readonly", "-get=false", "-backend=false", "-reconfigure", "-no-color"))}, " ")
	if a.backend && a.chance(70) {
		command += " -backend-config=path=" + a.pick("one", "one", "two") + ".tfstate"
	}
	if len(a.modules) > 0 && a.chance(10) {
		command = "get " + a.maybe(50, "-update")
	}
	transfers := slices.Clone(a.modules)
	if len(a.providers) > 0 {
		transfers = append(transfers, registryName)
	}
	switch kind := a.IntN(100); {
	case kind < 18:
		a.add("plain", command)
	case kind < 30:
		a.add("kill", a.pick(transfers...), command)
	case kind < 36:
		a.add("drop", a.pick(transfers...), command)
	default:
		a.add("run", command)
	}
}

// use adds a command that reads what is installed.
func (a *author) use() {
	command := a.pick("plan -json", "plan -json -detailed-exitcode", "plan -json -out="+planFile, "plan -json -out="+planFile,
		"apply -json -auto-approve", "apply -json -auto-approve", "apply -json -auto-approve -var=note=set",
		a.pick("validate -json", "output -json", "show -json", "state list", "destroy -json -auto-approve",
			"workspace new other", "providers lock", "apply -json -auto-approve -refresh-only"))
	if a.savedPlan && a.chance(60) {
		command = "apply -json " + planFile
	}
	a.savedPlan = strings.Contains(command, "-out=")
	a.add(a.pick("run", "run", "run", "run", "run", "plain"), command)
}

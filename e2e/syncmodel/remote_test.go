//go:build linux

package syncmodel

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
)

const tagName = "v1"

// A commit's tree holds bytes, or for a submodule its commit's id, a space and its URL.
type commit struct {
	mark   int
	parent *commit
	tree   listing
}

// A remote is a bare repository that is written through git fast-import, once for all that was pushed since the last time.
type remote struct {
	*shell
	dir     string
	refs    map[string]*commit // by short name
	ids     map[int]string     // by mark
	marks   int
	pending strings.Builder
	prefix  string // of its submodules' names
}

func newRemote(sh *shell, dir string) *remote {
	// No git is needed to make an empty one.
	sh.put(filepath.Join(dir, "HEAD"), "ref: refs/heads/main\n")
	sh.put(filepath.Join(dir, "config"), "[core]\nbare\n[uploadpack]\nallowFilter\nallowAnySHA1InWant\n")
	sh.put(filepath.Join(dir, "objects/info/packs"), "")
	sh.put(filepath.Join(dir, "refs/heads/.keep"), "")
	return &remote{shell: sh, dir: dir, refs: map[string]*commit{}, ids: map[int]string{}}
}

func (r *remote) url() string { return "file://" + r.dir }

const signature = "Remote <remote@example.com> 1700000000 +0000"

// commit moves the branch to a new commit, whose .gitmodules it writes.
func (r *remote) commit(branch string, parent *commit, tree listing) *commit {
	for other := range r.refs {
		if other != branch && collides(branch, []string{other}) {
			r.flush()
			r.must(r.dir, "--git-dir=.", "update-ref", "-d", "refs/heads/"+other)
			delete(r.refs, other)
		}
	}
	r.marks++
	c := &commit{r.marks, parent, tree}
	r.refs[branch] = c
	out := &r.pending
	fmt.Fprintf(out, "reset refs/heads/%s\ncommit refs/heads/%[1]s\nmark :%d\n", branch, c.mark)
	fmt.Fprintf(out, "committer %s\n%s", signature, data(fmt.Sprint(c.mark)))
	if parent != nil {
		fmt.Fprintf(out, "from :%d\n", parent.mark)
	}
	out.WriteString("deleteall\n")
	modules := ""
	for _, path := range tree.paths() {
		if e := tree[path]; e.mode == gitlink {
			id, url, _ := strings.Cut(e.data, " ")
			fmt.Fprintf(out, "M %s %s %s\n", gitlink, id, path)
			modules += fmt.Sprintf("[submodule %q]\n\tpath = %s\n\turl = %s\n", r.prefix+path, path, url)
		} else {
			fmt.Fprintf(out, "M %s inline %s\n%s", e.mode, path, data(e.data))
		}
	}
	if modules != "" {
		fmt.Fprintf(out, "M %s inline .gitmodules\n%s", regular, data(modules))
	}
	return c
}

func data(text string) string { return fmt.Sprintf("data %d\n%s\n", len(text), text) }

func (r *remote) flush() {
	if r.pending.Len() == 0 {
		return
	}
	for mark := len(r.ids) + 1; mark <= r.marks; mark++ {
		fmt.Fprintf(&r.pending, "get-mark :%d\n", mark)
	}
	cmd := r.command(r.dir, "--git-dir=.", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet", "--force",
		"--import-marks-if-exists=marks", "--export-marks=marks")
	cmd.Stdin = strings.NewReader(r.pending.String())
	r.pending.Reset()
	ids, err := output(cmd)
	r.check(err)
	for id := range strings.FieldsSeq(ids) {
		r.ids[len(r.ids)+1] = id
	}
}

func (r *remote) id(c *commit) string {
	r.flush()
	return r.ids[c.mark]
}

// store puts content in the remote's Git LFS store, and returns its pointer.
func (r *remote) store(content string) string {
	oid := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	r.put(filepath.Join(r.dir, "lfs/objects", oid[:2], oid[2:4], oid), content)
	return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(content))
}

// newLibraries makes the repositories that every story's submodules come from, and returns their commits by the
// flag that asks for one. The first changes a file, gains a submodule of its own, and turns that into a directory.
func newLibraries(sh *shell, dir string) map[string][]entry {
	all := map[string][]entry{}
	publish := func(flag string, trees ...listing) {
		r := newRemote(sh, filepath.Join(dir, strings.Trim(flag, "-:")))
		for _, tree := range trees {
			c := r.commit("main", r.refs["main"], tree)
			all[flag] = append(all[flag], entry{gitlink, r.id(c) + " " + r.url()})
		}
	}
	file := func(text string) entry { return entry{regular, text + "\nof a library\n"} }
	publish("-other-sub:", listing{"main.tf": file("other 1")}, listing{"main.tf": file("other 2"), "tfplan": file("plan")})
	publish("-sub:",
		listing{"main.tf": file("1"), "same.tf": file("same")},
		listing{"main.tf": file("2"), "same.tf": file("same"), "vpc/main.tf": file("vpc")},
		listing{"main.tf": file("2"), "same.tf": file("same"), "inner": all["-other-sub:"][0]},
		listing{"main.tf": file("3"), "inner/main.tf": file("inner"), "terraform.tfstate": file("state")},
	)
	return all
}

var attributes = map[string]string{
	"crlf": "*.tf text eol=crlf\n", "lf": "*.tf text eol=lf\n", "auto": "* text=auto\n", "none": "# none\n",
}

func (w *world) push(a action) {
	parent := w.remote.refs[a.object]
	if parent == nil {
		parent = w.remote.refs["main"]
	}
	if a.has("-forced") && parent != nil {
		parent = parent.parent
	}
	tree := listing{"README": {regular, "never\nchanged\n"}}
	if parent != nil {
		tree = maps.Clone(parent.tree)
	}
	for _, flag := range a.flags {
		w.change(tree, flagName(flag), strings.TrimPrefix(flag, flagName(flag)))
	}
	const inLFS = "*.bin filter=lfs -text\n"
	if lines := tree[".gitattributes"].data; w.story.Has(lfs) && !strings.Contains(lines, inLFS) {
		tree[".gitattributes"] = entry{regular, lines + inLFS}
	}
	w.remote.commit(a.object, parent, tree)
}

// change puts one thing in the tree, in the place of whatever is in its way.
func (w *world) change(tree listing, flag, path string) {
	e := entry{regular, w.unique("remote")}
	switch flag {
	case "-forced":
		return
	case "-rename-subs":
		w.remote.prefix += "x-"
		return
	case "-ignore":
		path, e.data = ".gitignore", "*.tfstate\ntfplan\n"
	case "-eol:":
		path, e.data = ".gitattributes", attributes[path]
	case "-big:":
		e.data = strings.Repeat(e.data, 1000) // git writes it in several pieces
	case "-exec:":
		e.mode = executable
	case "-link:":
		e = entry{symlink, []string{"README", "app", "../envs", "nowhere"}[w.serial%4]}
	case "-sub:", "-other-sub:":
		e = w.libraries[flag][w.serial%len(w.libraries[flag])]
	}
	if strings.HasSuffix(path, ".bin") && w.story.Has(lfs) && e.mode != symlink {
		e.data = w.remote.store(e.data)
	}
	maps.DeleteFunc(tree, func(other string, _ entry) bool { return collides(path, []string{other}) })
	if flag != "-rm:" {
		tree[path] = e
	}
}

func (w *world) tag(a action) {
	r := w.remote
	c := r.refs[a.object]
	if c == nil {
		return
	}
	r.flush() // fast-import takes a tag once in a stream
	r.refs[tagName] = c
	if a.has("-annotated") {
		fmt.Fprintf(&r.pending, "tag %s\nfrom :%d\ntagger %s\n%s", tagName, c.mark, signature, data("tag"))
	} else {
		fmt.Fprintf(&r.pending, "reset refs/tags/%s\nfrom :%d\n\n", tagName, c.mark)
	}
}

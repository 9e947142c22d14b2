package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/moduledir"
	"github.com/procsafe/procsafe/internal/tf"
)

// A snapshot is what an init reads and what it leaves, but for the environment.
type snapshot struct {
	parts      map[string]*part
	providers  map[string]linkedFile // by their paths below the providers' directory
	moduleDirs []string
	lockText   string
	newest     disk.Stamp // of the installed modules' files

	visited int
	err     error // the first; such a snapshot shows nothing
}

// A role says who may change a part while the tool runs.
type role int

const (
	input     role = iota // nobody
	installed             // the tool may add it, and nobody may change one that was there
	output                // the tool
)

func takeSnapshot(ctx context.Context, inv tf.Invocation, tool string) (*snapshot, error) {
	s := &snapshot{parts: map[string]*part{}, providers: map[string]linkedFile{}}
	if s.addTool(tool); s.err != nil {
		return nil, s.err
	}
	s.addSettings(inv)
	s.addModules(inv)
	s.addDataDir(inv)
	return s, cmp.Or(s.err, ctx.Err())
}

func (s *snapshot) newPart(name string, role role) *part {
	s.parts[name] = newPart(s, role)
	return s.parts[name]
}

func (s *snapshot) fail(err error) { s.err = cmp.Or(s.err, err) }

// smallestTool is well below any release of either tool, and above the shims that have their names.
const smallestTool = 32 << 20

// addTool refuses a script or a version manager, behind which the build can change unseen.
func (s *snapshot) addTool(tool string) {
	path, err := filepath.EvalSymlinks(tool)
	stamp, _ := disk.Lstat(path) // a missing one is too small
	name := strings.ToLower(filepath.Base(path))
	if err != nil || stamp.Size < smallestTool || !strings.Contains(name, "terraform") && !strings.Contains(name, "tofu") {
		s.fail(errors.New("the tool's build is not known"))
	}
	s.newPart("tool", input).stamp(path, stamp)
}

func (s *snapshot) addSettings(inv tf.Invocation) {
	p := s.newPart("settings", input)
	p.note(append([]string{inv.StartDir, inv.Dir, inv.DataDir}, inv.Args...)...)
	files, mirrors := ReadCLIConfig(inv).sources()
	files = slices.Concat(files, backendFiles(inv), resolve(inv, inv.Values("var-file")))
	for _, path := range append(files, filepath.Join(inv.DataDir, "environment")) {
		p.read(path)
	}
	for _, dir := range append(mirrors, resolve(inv, inv.Values("plugin-dir"))...) {
		p.walk(dir, true, p.stamp)
	}
	p.readDir(tf.Resolve(inv.Dir, cmp.Or(inv.Value("test-directory"), "tests")))
}

func backendFiles(inv tf.Invocation) []string {
	isSetting := func(value string) bool { return value == "" || strings.Contains(value, "=") }
	return resolve(inv, slices.DeleteFunc(inv.Values("backend-config"), isSetting))
}

func resolve(inv tf.Invocation, paths []string) (resolved []string) {
	for _, path := range paths {
		resolved = append(resolved, tf.Resolve(inv.Dir, path))
	}
	return resolved
}

// addModules goes by modules.json. That lists them all as long as no configuration file has changed.
func (s *snapshot) addModules(inv tf.Invocation) {
	modules, err := moduledir.List(inv)
	s.fail(err)
	s.addLocalModule(inv.Dir)
	manifest, packages := s.newPart("modules.json", output), disk.RealPath(filepath.Join(inv.DataDir, "modules"))
	for _, module := range modules {
		manifest.note(module.Name)
		dir := disk.RealPath(module.Dir)
		holdsIt := func(other moduledir.Module) bool {
			return other.Package != "" && disk.Within(filepath.Join(packages, filepath.Base(other.Package)), dir)
		}
		if slices.ContainsFunc(modules, holdsIt) {
			s.moduleDirs = append(s.moduleDirs, dir)
		} else {
			s.addLocalModule(dir)
		}
		if module.Package != "" {
			p := s.newPart("installed "+module.Name, installed)
			p.walk(module.Package, false, func(path string, stamp disk.Stamp) {
				if p.stamp(path, stamp); stamp.Changed.After(s.newest.Changed) {
					s.newest = stamp
				}
			})
		}
	}
}

func (s *snapshot) addLocalModule(dir string) {
	if dir = disk.RealPath(dir); s.parts["local "+dir] == nil {
		s.newPart("local "+dir, input).readDir(dir)
		s.moduleDirs = append(s.moduleDirs, dir)
	}
}

func providersDir(inv tf.Invocation) string { return filepath.Join(inv.DataDir, "providers") }

func (s *snapshot) addDataDir(inv tf.Invocation) {
	p := s.newPart("data", output)
	s.lockText = string(p.read(filepath.Join(inv.Dir, LockName)))
	names, err := disk.List(inv.DataDir)
	s.fail(err)
	for _, name := range names {
		switch path := filepath.Join(inv.DataDir, name); {
		case path == moduledir.LastInitPath(inv), path == moduledir.SkippedInitPath(inv), disk.IsTemp(name), name == "modules":
		case path == providersDir(inv):
			p.walk(path, true, func(file string, stamp disk.Stamp) { s.addProviderFile(p, file, file[len(path):], stamp) })
		case name == "terraform.tfstate", name == "environment", name == "plugin_path": // rewritten with the same text
			p.read(path)
		default: // such as the marker of an unfinished init
			p.walk(path, false, p.stamp)
		}
	}
}

// A linkedFile is one that other workspaces have hard links to.
type linkedFile struct {
	Links   uint64 `json:"links"`
	Changed int64  `json:"changed"`
}

// wasWrittenSince tells a write that has kept the size and the modification time. Each new or
// deleted link moves the change time too, so that counts only if their number is the same.
func (f linkedFile) wasWrittenSince(old linkedFile) bool {
	return f.Links == old.Links && f.Changed != old.Changed
}

func (s *snapshot) addProviderFile(p *part, path, name string, stamp disk.Stamp) {
	if stamp.Size == 0 {
		p.note(name) // OpenTofu's lock beside a package, which each init touches
		return
	}
	info, err := os.Stat(path)
	if s.fail(err); err == nil {
		p.note(name, fmt.Sprint(stamp.Inode, stamp.Size, stamp.Mode, stamp.Modified.UnixNano()))
		s.providers[name] = linkedFile{disk.NameCount(info), stamp.Changed.UnixNano()}
	}
}

// checkInputsAgainst fails if the tool may have seen other inputs than s has.
func (s *snapshot) checkInputsAgainst(before *snapshot) error {
	for name, now := range s.parts {
		old := before.parts[name]
		if now.role == output || now.role == installed && old == nil {
			continue
		}
		if old == nil || !now.isUntouchedSince(old) {
			return errors.New("an input has changed while the tool ran, or was not known before")
		}
	}
	return nil
}

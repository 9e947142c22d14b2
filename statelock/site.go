package statelock

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

// A site is a directory and an environment from which the tool reaches a state. The Guard's own
// commands run there.
type site struct {
	inv  tf.Invocation
	tool string // its path, or "" if that is not known
	attr *syscall.SysProcAttr

	backend backend.Backend
	target  backend.Target
}

// siteOf reads the backend of a directory in which no run is under way.
func (c *call) siteOf(ws Workspace) (at site, err error) {
	at.tool = c.opts.Tool
	if at.inv, err = tf.Parse(ws.Dir, ws.Args, ws.Env); err == nil {
		err = at.readBackend()
	}
	if err != nil {
		return at, fmt.Errorf("statelock: finding the directory's backend: %w", err)
	}
	return at, nil
}

func (s *site) readBackend() (err error) {
	s.backend, err = backend.Of(s.inv)
	s.target = s.backend.Target()
	return err
}

// routesTo returns the sites that may lead to a recorded state: this directory, then the run's own.
// Each has the run's workspace, whichever is selected there now.
func (s site) routesTo(target backend.Target) (routes []site) {
	ownDataDir, _ := filepath.Rel(target.Dir, target.DataDir)
	for _, place := range []struct{ dir, dataDir string }{
		{s.inv.Dir, s.inv.DataDir}, {s.inv.Dir, ownDataDir}, {target.Dir, target.DataDir},
	} {
		dir, args := place.dir, []string{"plan"}
		if info, err := os.Stat(dir); err != nil || !info.IsDir() || strings.HasPrefix(place.dataDir, "..") {
			continue
		}
		for _, file := range target.VarFiles {
			if _, err := os.Stat(tf.Resolve(dir, file)); err == nil {
				args = append(args, "-var-file="+file)
			}
		}
		env := cmdutil.Setenv(cmdutil.Setenv(s.inv.Env, "TF_DATA_DIR", place.dataDir), "TF_WORKSPACE", target.Workspace)
		inv, err := tf.Parse(dir, append(args, s.variableOptions()...), env)
		if route := (site{inv: inv, tool: s.tool}); err == nil && route.readBackend() == nil {
			routes = append(routes, route)
		}
	}
	return routes
}

// find returns the site that surely leads to a recorded state, at one of its places, or else one that may.
func (s site) find(places ...backend.Target) (found site, ok bool) {
	for _, same := range []func(a, b backend.Target) bool{backend.SurelySame, backend.MaySame} {
		for _, target := range places {
			routes := s.routesTo(target)
			if at := slices.IndexFunc(routes, func(route site) bool { return same(route.target, target) }); at >= 0 {
				return routes[at], true
			}
		}
	}
	return site{}, false
}

// leadsToOwnBackend reports whether the Guard's commands reach the state that the site's command uses.
// They use the directory's backend, and a saved plan names one of its own.
func (s site) leadsToOwnBackend() (bool, error) {
	recorded, err := backend.Recorded(s.inv)
	return err == nil && s.backend.Same(recorded), err
}

// variableOptions returns the command's -var and -var-file, in their order, but for files that can be
// read only once.
func (s site) variableOptions() (options []string) {
	for name, value := range s.inv.Options() {
		if name == "var" {
			options = append(options, "-var="+value)
		} else if name == "var-file" && !s.inv.IsStream(value) {
			options = append(options, "-var-file="+tf.Resolve(s.inv.Dir, value))
		}
	}
	return options
}

// command builds one that sees the site's backend and workspace.
func (s site) command(subcommand string, args ...string) *exec.Cmd {
	args = append(strings.Fields(subcommand), args...)
	if s.inv.Chdir != "" {
		args = slices.Insert(args, 0, "-chdir="+s.inv.Chdir)
	}
	cmd := exec.Command(s.tool, args...)
	cmd.Dir, cmd.SysProcAttr = s.inv.StartDir, cloneAttr(s.attr)

	// OpenTofu's backend block can use variables. They can be secrets, so they stay off the command
	// line. No other option is passed on: -input=false would fail, and -force turn a check off.
	var variables []string
	if strings.Contains(filepath.Base(s.tool), "tofu") {
		own, _ := tf.Parse(s.inv.Dir, strings.Fields(subcommand), s.inv.Env) // the tool would refuse it too
		variables = append(site{inv: own}.variableOptions(), s.variableOptions()...)
	}
	name := "TF_CLI_ARGS_" + strings.NewReplacer(" ", "_", "-", "_").Replace(subcommand)
	cmd.Env = cmdutil.Setenv(cmdutil.Unsetenv(s.inv.Env, "TF_CLI_ARGS"), name, tf.JoinWords(variables))
	cmd.Env = cmdutil.Setenv(cmd.Env, "TF_WORKSPACE", s.backend.Workspace) // another may have been selected since
	return cmd
}

// savesRemotely reports a backend whose service saves each state by itself, so that a kill here loses none.
func (s site) savesRemotely() bool { return s.target.Type == "remote" || s.target.Type == "cloud" }

package gitguard

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
)

// redirections would point git at another repository, or at a part of one.
// A git hook, for one, passes them on to whatever it starts.
var redirections = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX", "GIT_INDEX_FILE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
	"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_CONFIG", "GIT_REFERENCE_BACKEND",
}

// noDaemons are the settings under which nothing outlives the command.
var noDaemons = []string{"gc.autoDetach=false", "maintenance.autoDetach=false", "core.fsmonitor=false"}

// guardedEnv returns the environment for a git in workDir. Entries are
// appended, since os/exec keeps the last of each name.
func guardedEnv(base []string, at location, workDir string, c command) []string {
	env := slices.DeleteFunc(slices.Clone(base), isRedirection)
	env = append(env,
		"GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "GIT_OPTIONAL_LOCKS=0",
		"LANGUAGE=en", // failures are told apart by their text
	)
	if cmdutil.Getenv(env, "EDITOR") == "" {
		env = append(env, "EDITOR=false") // the last resort, in place of vi
	}
	return withConfig(confined(env, at, workDir, c), noDaemons...)
}

func isRedirection(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	if runtime.GOOS == "windows" {
		name = strings.ToUpper(name)
	}
	return slices.Contains(redirections, name)
}

// confined keeps git from walking up into a parent repository.
func confined(env []string, at location, workDir string, c command) []string {
	const separator = string(os.PathListSeparator)
	ceilings := []string{filepath.Dir(at.dir)}
	if !disk.Within(at.dir, workDir) {
		ceilings = append(ceilings, filepath.Dir(workDir))
	} else if strings.Contains(ceilings[0], separator) && (!at.hasRepository() || !at.Recognizable()) && !c.creates() {
		// The list has no quoting. GIT_DIR also stops the walk, but skips the
		// check of the owner, so it is only for where git will find nothing.
		env = append(env, "GIT_DIR="+filepath.Join(at.dir, ".git"))
	}
	ceilings = slices.DeleteFunc(ceilings, func(dir string) bool { return strings.Contains(dir, separator) })
	if inherited := cmdutil.Getenv(env, "GIT_CEILING_DIRECTORIES"); inherited != "" {
		ceilings = append(ceilings, inherited)
	}
	return append(env, "GIT_CEILING_DIRECTORIES="+strings.Join(ceilings, separator))
}

// withConfig adds settings, each "key=value", to the GIT_CONFIG_COUNT
// entries that env has.
func withConfig(env []string, settings ...string) []string {
	count, valid := configCount(env)
	if !valid {
		return env // git refuses to run, and says why
	}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		n := strconv.Itoa(count)
		env = append(env, "GIT_CONFIG_KEY_"+n+"="+key, "GIT_CONFIG_VALUE_"+n+"="+value)
		count++
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count))
}

func configCount(env []string) (count int, valid bool) {
	count, err := strconv.Atoi(cmp.Or(strings.TrimSpace(cmdutil.Getenv(env, "GIT_CONFIG_COUNT")), "0"))
	return count, err == nil && count >= 0 && count <= len(env)
}

// mergeEnv lays added over base. Each numbers its GIT_CONFIG_COUNT entries from
// 0, so a plain append would lose those of base.
func mergeEnv(base, added []string) []string {
	offset, baseValid := configCount(base)
	count, valid := configCount(added)
	if !baseValid || !valid {
		return slices.Concat(base, added)
	}
	env := slices.Clone(base)
	for _, entry := range added {
		if !strings.HasPrefix(entry, "GIT_CONFIG_KEY_") && !strings.HasPrefix(entry, "GIT_CONFIG_VALUE_") {
			env = append(env, entry)
		}
	}
	for i := range count {
		for _, prefix := range []string{"GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"} {
			env = append(env, prefix+strconv.Itoa(offset+i)+"="+cmdutil.Getenv(added, prefix+strconv.Itoa(i)))
		}
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(offset+count))
}

// withEnvAsked returns a Repo that keeps one answer of Options.EnvFunc, so that the many
// commands of one Sync do not each make a token.
func (r *Repo) withEnvAsked(ctx context.Context) (_ *Repo, err error) {
	if r.opts.EnvFunc == nil {
		return r, nil
	}
	asked := *r
	if asked.addedEnv, err = r.opts.EnvFunc(ctx); err != nil {
		return nil, &Error{op: "gitguard: Options.EnvFunc", Err: err}
	}
	asked.opts.EnvFunc = nil
	return &asked, nil
}

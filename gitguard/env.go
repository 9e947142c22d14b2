package gitguard

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/cmdutil"
)

// redirections would point git at another repository, or at a part of one.
// A git hook, for one, passes them on to whatever it starts.
var redirections = []string{
	"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_IMPLICIT_WORK_TREE", "GIT_PREFIX", "GIT_INDEX_FILE",
	"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
	"GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_CONFIG",
}

// noDaemons are the settings under which nothing outlives the command.
var noDaemons = []string{"gc.autoDetach", "maintenance.autoDetach", "core.fsmonitor"}

// guardedEnv returns the environment for a git in workDir. Entries are
// appended, since os/exec keeps the last of each name.
func guardedEnv(base []string, at site, workDir string, c command) []string {
	const room = 16 // for what is appended
	env := slices.DeleteFunc(append(make([]string, 0, len(base)+room), base...), isRedirection)
	env = append(env,
		"GIT_TERMINAL_PROMPT=0", "GCM_INTERACTIVE=never", "GIT_OPTIONAL_LOCKS=0",
		"LANGUAGE=en", // failures are told apart by their text
	)
	if cmdutil.Getenv(env, "EDITOR") == "" {
		env = append(env, "EDITOR=false") // the last resort, in place of vi
	}
	return withoutDaemons(confined(env, at, workDir, c))
}

func isRedirection(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	if runtime.GOOS == "windows" {
		name = strings.ToUpper(name)
	}
	return strings.HasPrefix(name, "GIT_") && slices.Contains(redirections, name)
}

// confined keeps git from walking up into a parent repository.
func confined(env []string, at site, workDir string, c command) []string {
	const separator = string(os.PathListSeparator)
	ceilings := []string{filepath.Dir(at.dir)}
	if !gitdir.Within(at.dir, workDir) {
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

// withoutDaemons adds to the caller's GIT_CONFIG_COUNT entries.
func withoutDaemons(env []string) []string {
	count := 0
	if inherited := cmdutil.Getenv(env, "GIT_CONFIG_COUNT"); inherited != "" {
		var err error
		if count, err = strconv.Atoi(strings.TrimSpace(inherited)); err != nil || count < 0 {
			return env // git refuses to run, and says why
		}
	}
	for _, key := range noDaemons {
		n := strconv.Itoa(count)
		env = append(env, "GIT_CONFIG_KEY_"+n+"="+key, "GIT_CONFIG_VALUE_"+n+"=false")
		count++
	}
	return append(env, "GIT_CONFIG_COUNT="+strconv.Itoa(count))
}

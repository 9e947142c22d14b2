package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// completionCommand is a function because it reads the list that it is in.
func completionCommand() command {
	return command{
		name:     "completion",
		operands: []string{"SHELL"},
		summary:  "Print completions for bash, zsh or fish",
		details:  `Load them in the shell's start-up file; in zsh, after compinit. In fish, pipe them to "source".`,
		example:  "procsafe completion bash >~/.local/share/bash-completion/completions/procsafe",
		define:   func(*flag.FlagSet) action { return completion },
	}
}

// A dialect is a script that matches "EARLIER WORDS:CURRENT WORD" against patterns, and offers the words of the
// first that fits, or else files.
type dialect struct {
	script string // takes the branches
	branch string // takes a pattern and its words
}

var dialects = map[string]dialect{
	"bash": {branch: "    %s) offers='%s' ;;\n", script: `_procsafe() {
  local offers= current=${COMP_WORDS[COMP_CWORD]}
  case "${COMP_WORDS[*]:1:COMP_CWORD-1}:$current" in
%s  esac
  COMPREPLY=($(compgen -W "$offers" -- "$current"))
}
complete -o default -F _procsafe procsafe
`},
	"zsh": {branch: "    %s) compadd -- %s ;;\n", script: `_procsafe() {
  case "${words[2,CURRENT-1]}:$PREFIX" in
%s    *) _files ;;
  esac
}
compdef _procsafe procsafe
`},
	"fish": {branch: "    case '%s'; string split ' ' -- '%s'\n", script: `function __procsafe_offers
  set -l earlier (commandline -opc)
  set -l current (commandline -ct)
  set -e earlier[1]
  switch "$earlier:$current"
%s    case '*'; __fish_complete_path "$current"
  end
end
complete -c procsafe -f -a '(__procsafe_offers)'
`},
}

type completionReport struct {
	Script string `json:"script"`
}

func (r completionReport) print(s screen) {
	for line := range strings.Lines(r.Script) {
		s.line(strings.TrimSuffix(line, "\n"))
	}
}

func completion(_ context.Context, operands []string, _ screen) (report, error) {
	shell, known := dialects[operands[0]]
	if !known {
		return nil, usageError{errors.New("the usage is: procsafe completion bash|zsh|fish"), "completion"}
	}
	var branches strings.Builder
	offer := func(pattern string, words []string) {
		slices.Sort(words)
		// A star stands for the space in "git scan", which each shell would have quoted in its own way.
		fmt.Fprintf(&branches, shell.branch, strings.ReplaceAll(pattern, " ", "*"), strings.Join(slices.Compact(words), " "))
	}
	wordsAfter := map[string][]string{"": {"terraform", "tofu"}, "completion": slices.Collect(maps.Keys(dialects))}
	for _, c := range commands() {
		var names []string
		flags, _, _ := c.flags()
		flags.VisitAll(func(f *flag.Flag) { names = append(names, "-"+f.Name) })
		offer(c.name+"*:-*", names)

		first, second, hasTwo := strings.Cut(c.name, " ")
		wordsAfter[""] = append(wordsAfter[""], first)
		if hasTwo {
			wordsAfter[first] = append(wordsAfter[first], second)
		}
	}
	for _, earlier := range slices.Sorted(maps.Keys(wordsAfter)) {
		offer(earlier+":*", wordsAfter[earlier])
	}
	return completionReport{fmt.Sprintf(shell.script, &branches)}, nil
}

package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os/signal"
	"slices"
	"strings"
)

// A command is one of the operator's.
type command struct {
	name     string   // one word, or two
	operands []string // an optional one is in brackets
	summary  string
	details  string
	example  string

	// define adds the command's flags, and returns what to do once they are read.
	define func(*flag.FlagSet) action
}

func (c command) required() int {
	return len(slices.DeleteFunc(slices.Clone(c.operands), func(name string) bool { return strings.HasPrefix(name, "[") }))
}

// An action may return a report together with an error.
type action func(ctx context.Context, operands []string, stderr screen) (report, error)

func commands() []command {
	return []command{statusCommand, auditCommand, unlockCommand, resolveCommand, pruneCommand,
		gitScanCommand, gitCleanCommand, doctorCommand, versionCommand, completionCommand()}
}

// operate runs an operator's command, and returns the exit code.
func operate(args []string, stdout, stderr io.Writer) int {
	if len(args) > 1 && args[0] == "help" {
		args = append(slices.Clone(args[1:]), "-h")
	}
	for _, c := range commands() {
		if words := strings.Fields(c.name); len(args) >= len(words) && slices.Equal(words, args[:len(words)]) {
			return c.run(args[len(words):], stdout, stderr)
		}
	}
	asksForHelp := func(arg string) bool { return slices.Contains([]string{"help", "-h", "-help", "--help"}, arg) }
	switch {
	case len(args) == 0:
		printOverview(stderr)
		return exitUsage
	case asksForHelp(args[0]) || len(args) == 2 && asksForHelp(args[1]) && (args[0] == "git" || toolName.MatchString(args[0])):
		printOverview(stdout)
		return exitOK
	case args[0] == "-version" || args[0] == "--version":
		return versionCommand.run(args[1:], stdout, stderr)
	case args[0] == "git":
		return screen{stderr}.refuse(usageError{errors.New(`git needs "scan DIR" or "clean DIR"`), ""})
	}
	return screen{stderr}.refuse(usageError{fmt.Errorf("there is no command %.40q", args[0]), ""})
}

// flags returns the command's own and -json, with what to do once they are read.
func (c command) flags() (flags *flag.FlagSet, asJSON *bool, act action) {
	flags = flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard) // its errors quote arguments as they are
	return flags, flags.Bool("json", false, "write JSON, for programs"), c.define(flags)
}

func (c command) run(args []string, stdout, stderr io.Writer) int {
	flags, asJSON, act := c.flags()
	operands, err := parseAnywhere(flags, args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		c.printHelp(stdout, flags)
		return exitOK
	case err != nil:
		return screen{stderr}.refuse(usageError{err, c.name})
	case len(operands) > len(c.operands) || len(operands) < c.required() || slices.Contains(operands, ""):
		return screen{stderr}.refuse(usageError{fmt.Errorf("the usage is: %s", c.usage()), c.name})
	}

	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	found, err := act(ctx, operands, screen{stderr})
	switch {
	case *asJSON && found == nil:
		err = errors.Join(err, printJSON(stdout, failureReport{Error: inOwnWords(err), Next: waysOut(err)[0].line}))
	case *asJSON:
		err = errors.Join(err, printJSON(stdout, found))
	case found != nil:
		found.print(screen{stdout})
	}
	if err != nil {
		return screen{stderr}.refuse(err)
	}
	return exitOK
}

// parseAnywhere reads flags before and after the operands, which it returns.
func parseAnywhere(flags *flag.FlagSet, args []string) (operands []string, err error) {
	var literal []string
	if i := slices.Index(args, "--"); i >= 0 {
		args, literal = args[:i], args[i+1:]
	}
	for {
		if err := flags.Parse(args); err != nil {
			return nil, err
		}
		if flags.NArg() == 0 {
			return append(operands, literal...), nil
		}
		operands, args = append(operands, flags.Arg(0)), flags.Args()[1:]
	}
}

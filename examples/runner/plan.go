package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock"
)

const outputLimit = 64 << 10

var planSummary = regexp.MustCompile(`(?m)^(Plan: .*|No changes|Changes to Outputs)[.:]`)

// A planner inits and plans the roots of one checkout.
type planner struct {
	tool, checkout string
	cache          *cachedir.Cache
	guard          *statelock.Guard
	logger         *slog.Logger
	inherited      []*os.File
}

// An outcome is what became of one root.
type outcome struct {
	root    string
	init    cachedir.Report
	summary string
	err     error
	output  string // of the last command
	took    time.Duration
}

func (p *planner) run(ctx context.Context, root string) outcome {
	start := time.Now()
	result := outcome{root: root}
	result.err = p.initAndPlan(ctx, &result)
	result.took = time.Since(start)
	if result.err != nil {
		p.logger.ErrorContext(ctx, "failed", "error", result.err)
	} else {
		p.logger.InfoContext(ctx, "planned", "summary", result.summary)
	}
	return result
}

func (p *planner) initAndPlan(ctx context.Context, result *outcome) (err error) {
	// InitFunc in place of Init, because an init can take the state lock too.
	workspace := cachedir.Workspace{Dir: filepath.Join(p.checkout, result.root), Args: []string{"init", "-input=false", "-no-color"}}
	result.init, err = p.cache.InitFunc(ctx, workspace, func(ctx context.Context, extraEnv map[string]string) (err error) {
		if result.output, err = p.runTool(ctx, result.root, extraEnv, workspace.Args...); err != nil {
			return fmt.Errorf("%w\n%s", err, result.output) // the cache reads it to decide on a retry
		}
		return nil
	})
	if err != nil {
		return err
	}

	if result.output, err = p.runTool(ctx, result.root, nil, "plan", "-input=false", "-no-color"); err != nil {
		return fmt.Errorf("plan: %w", err)
	}
	if match := planSummary.FindStringSubmatch(result.output); match != nil {
		result.summary = match[1]
	}
	return nil
}

func (p *planner) runTool(ctx context.Context, root string, extraEnv map[string]string, args ...string) (string, error) {
	output := execx.NewCapture(outputLimit)
	_, err := p.guard.Run(ctx, root, func() *exec.Cmd {
		cmd := exec.Command(p.tool, args...)
		cmd.Dir = filepath.Join(p.checkout, root)
		cmd.Env = append(cmd.Environ(), "TF_IN_AUTOMATION=1")
		for name, value := range extraEnv {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = output, output, p.inherited
		return cmd
	})
	return output.String(), err
}

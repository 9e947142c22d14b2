package cachedir

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/tf"
)

const (
	// lineLimit holds a -json diagnostic, which is one line and cannot be read once it is cut.
	lineLimit = 256 << 10
	// progressLineLimit holds any line about a provider's installation.
	progressLineLimit = 2 << 10
)

var progressPattern = regexp.MustCompile(`\b(Installing|Installed|Using)(?: provider version:| previously-installed)? (\S+/\S+) v\d`)

// phasePattern matches the line with which the tool begins a phase, also in JSON.
var phasePattern = regexp.MustCompile(`(?:^|"@message":")(?:\\n)?` +
	`(?:(Initializing modules|Upgrading modules|Downloading )|(Initializing provider plugins)|Initializing |\w+ has been successfully)`)

// A phase is a part of an init. While it fetches, the tool holds no state lock.
type phase int

const (
	otherPhase phase = iota
	fetchingModules
	fetchingProviders
)

// A progress is what the tool has said so far about its downloads and its errors.
type progress struct {
	mu         sync.Mutex
	lines      int64
	installing []string // by name
	phase      phase
	begun      bool // it is past the copy that -from-module makes
	prompted   bool // it has read from its stdin

	stdout, stderr tf.Collector

	// downloading is evidence where the tool's output cannot be seen.
	downloading func() bool
}

// follow returns the writer for one stream of the tool, whose errors go to errs.
func (p *progress) follow(errs *tf.Collector) io.WriteCloser {
	return execx.Lines(lineLimit, func(line string, _ bool) {
		p.readLine(line[:min(len(line), progressLineLimit)])
		p.mu.Lock()
		defer p.mu.Unlock()
		errs.ReadLine(line)
	})
}

func (p *progress) errors() []tf.Diagnostic {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Concat(p.stderr.Errors(), p.stdout.Errors())
}

func (p *progress) readLine(line string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lines++
	if match := phasePattern.FindStringSubmatch(tf.StripColor(line)); match != nil {
		p.begun = p.begun || match[1] != "Downloading "
		if p.phase = otherPhase; match[1] != "" {
			p.phase = fetchingModules
		} else if match[2] != "" {
			p.phase = fetchingProviders
		}
	}
	p.prompted = p.prompted || strings.Contains(line, "Enter a value:")
	if match := progressPattern.FindStringSubmatch(tf.StripColor(line)); match != nil {
		name := workspace.Name(match[2])
		p.installing = slices.DeleteFunc(p.installing, func(other string) bool { return other == name })
		if match[1] == "Installing" {
			p.installing = append(p.installing, name)
		}
	}
}

func (p *progress) snapshot() (lines int64, installing []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lines, slices.Clone(p.installing)
}

func (p *progress) currentPhase() phase {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.installing) > 0 {
		return fetchingProviders
	}
	return p.phase
}

func (p *progress) past() (begun, prompted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.begun, p.prompted
}

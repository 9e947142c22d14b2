package canceltest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// harms is a set of things that can go wrong in a cancelled job.
type harms uint

const (
	finishedLost   harms = 1 << iota // a finished resource exists, and is not in the state
	inFlightLost                     // the same for the one that was being created
	lockHeld                         // after the job has ended
	twoInterrupts                    // the tool said so; not seen where its output is lost
	notInterrupted                   // the apply went on, to its end or until it was killed
	furtherStep                      // a script with no trap went on after the tool
	noUpload                         // a script with a trap did not finish
	hung                             // the job did not end, though nothing held it

	stateHarms = finishedLost | inFlightLost | lockHeld
	// unheard is what can follow from a cancel that never reaches the tool.
	unheard = notInterrupted | furtherStep | stateHarms
)

var harmNames = []string{
	"state lost", "resource in flight lost", "lock held", "two interrupts",
	"not interrupted", "next step ran", "no upload", "hung",
}

func (h harms) has(some harms) bool { return h&some != 0 }

func (h harms) String() string {
	var names []string
	for i, name := range harmNames {
		if h.has(1 << i) {
			names = append(names, name)
		}
	}
	return cmp.Or(strings.Join(names, ", "), "ok")
}

// A limit names cells in which procsafe cannot prevent some harms. In all other
// cells there must be none, and so nothing can be worse than with the plain tool.
type limit struct {
	platforms []*platform
	wrappers  []*wrapper
	moment    moment // "" is all
	allows    harms
	// racy says that the harm varies from run to run, in both worlds alike. Without
	// it, the state and the lock may suffer only what they do with the plain tool.
	racy   bool
	reason string
}

var limits = []limit{{
	platforms: []*platform{gitlab, systemd, hostTerm, hostTermWatched}, wrappers: wrappers,
	moment: inFlight, allows: inFlightLost,
	reason: "The platform kills the provider, so the tool never learns the result of its call.",
}, {
	platforms: []*platform{kubernetes}, wrappers: []*wrapper{sequence, teed},
	allows: unheard,
	reason: "The shell is PID 1 and forwards nothing. Use `exec`, or a trap.",
}, {
	platforms: []*platform{github}, wrappers: []*wrapper{sequence},
	moment: beforeExec, allows: unheard,
	reason: "The step's shell died before the stand-in started, which looks just like `&`.",
}, {
	platforms: []*platform{tfexec, tfexecClosing}, wrappers: []*wrapper{sequence, teed},
	allows: notInterrupted | furtherStep,
	reason: "Only the shell is signalled, and it forwards nothing. Use `exec`, or a trap.",
}, {
	platforms: []*platform{kubernetes, terragrunt, tfexec, tfexecClosing, timeout, ctrlC},
	wrappers:  []*wrapper{bare, sequence, teed},
	moment:    beforeExec, allows: unheard,
	reason: "A shell outlives a signal in an earlier step, and starts the tool afterwards.",
}, {
	platforms: []*platform{terragrunt, timeout, ctrlC}, wrappers: []*wrapper{teed},
	allows: furtherStep,
	reason: "bash goes on if a command has handled the interrupt. Use `set -e -o pipefail`.",
}, {
	platforms: []*platform{gitlab, hostTerm, hostTermWatched}, wrappers: []*wrapper{sequence, teed},
	moment: atStart, allows: furtherStep,
	reason: "A tool that has just started dies at once, and its shell is signalled after it.",
}, {
	platforms: []*platform{hostTerm, hostTermWatched}, wrappers: []*wrapper{trapping},
	allows: twoInterrupts | stateHarms, racy: true,
	reason: "The tool has one signal from the platform and one from the script. Use the stand-in.",
}, {
	platforms: []*platform{hostTerm}, wrappers: []*wrapper{trapping},
	allows: noUpload,
	reason: "If the tool has ended already, the upload passes for a step to stop. Use `Watchdog`.",
}, {
	platforms: []*platform{hostTerm, hostTermWatched}, wrappers: []*wrapper{teed},
	allows: stateHarms | furtherStep, racy: true,
	reason: "The platform kills `tee`, and the tool dies of SIGPIPE. Use the stand-in.",
}}

func (l limit) covers(c cell) bool {
	return slices.Contains(l.platforms, c.platform) && slices.Contains(l.wrappers, c.wrapper) &&
		(l.moment == "" || l.moment == c.moment)
}

func excused(c cell) (allowed harms) {
	for _, l := range limits {
		if l.covers(c) {
			allowed |= l.allows
		}
	}
	return allowed
}

type outcome struct {
	harms  harms
	output string
}

type result struct {
	cell
	plain, procsafe outcome
}

// faults says what is wrong with procsafe's outcome.
func (r *result) faults() (faults []string) {
	got, allowed := r.procsafe.harms, excused(r.cell)
	if bad := got &^ allowed; bad != 0 {
		faults = append(faults, "through procsafe: "+bad.String())
	}
	racy := slices.ContainsFunc(limits, func(l limit) bool { return l.racy && l.covers(r.cell) })
	if worse := got & allowed & stateHarms &^ r.plain.harms; worse != 0 && !racy {
		faults = append(faults, "worse than the plain tool: "+worse.String())
	}
	return faults
}

// markdown returns a row for each platform and wrapper, which counts the runs
// that had each harm, and then the limits that explain procsafe's.
func markdown(results []*result) string {
	var page strings.Builder
	page.WriteString("| Platform | Wrapper | Runs | Plain | procsafe |\n|---|---|---|---|---|\n")
	for _, p := range platforms {
		for _, w := range wrappers {
			var plain, procsafe []harms
			notes := make([]string, len(limits))
			for _, r := range results {
				if r.platform != p || r.wrapper != w {
					continue
				}
				plain, procsafe = append(plain, r.plain.harms), append(procsafe, r.procsafe.harms)
				for i, l := range limits {
					if l.covers(r.cell) && r.procsafe.harms.has(l.allows) {
						notes[i] = fmt.Sprintf(" (%c)", 'a'+i)
					}
				}
			}
			if len(plain) > 0 {
				fmt.Fprintf(&page, "| %s | %s | %d | %s | %s%s |\n",
					p.title, w.title, len(plain), tally(plain), tally(procsafe), strings.Join(notes, ""))
			}
		}
	}
	page.WriteString("\n")
	for i, l := range limits {
		fmt.Fprintf(&page, "- (%c) %s\n", 'a'+i, l.reason)
	}
	return page.String()
}

func tally(runs []harms) string {
	var parts []string
	for i, name := range harmNames {
		count := 0
		for _, h := range runs {
			if h.has(1 << i) {
				count++
			}
		}
		if count > 0 {
			parts = append(parts, fmt.Sprint(name, " ", count))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "ok")
}

package main

import (
	"context"
	"flag"
	"time"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

var auditCommand = command{
	name:    "audit",
	summary: "List every release, refusal, block and resolve",
	details: "The oldest comes first. The log keeps its last 32 MiB.",
	example: "procsafe audit -since 24h",
	define: func(flags *flag.FlagSet) action {
		var since time.Duration
		durationFlag(flags, &since, "since", "list only what is younger than this `age`")
		return func(ctx context.Context, _ []string, _ screen) (report, error) { return audit(ctx, since) }
	},
}

type auditReport struct {
	Entries []auditJSON `json:"entries"`
}

type auditJSON struct {
	Time   time.Time       `json:"time"`
	Event  statelock.Event `json:"event"`
	Unlock bool            `json:"unlock"`
	By     string          `json:"by"`
	State  string          `json:"state"`
	Lock   lockJSON        `json:"lock,omitzero"`
	Reason string          `json:"reason"`
}

func audit(ctx context.Context, since time.Duration) (report, error) {
	runner, err := openSharedRunner(tfrun.Options{})
	if err != nil {
		return nil, err
	}
	entries, err := runner.Guard().Audit(ctx)
	r := auditReport{Entries: []auditJSON{}}
	for _, e := range entries {
		if since == 0 || time.Since(e.Time) < since {
			r.Entries = append(r.Entries, auditJSON{e.Time, e.Event, e.Decision.Unlock, e.By, e.State, lockOf(e.Lock), e.Decision.Reason})
		}
	}
	return r, err
}

func (r auditReport) print(s screen) {
	s.section("", "The audit log has no entries.", []string{"TIME", "EVENT", "STATE", "LOCK", "BY", "REASON"},
		rows(r.Entries, func(e auditJSON) []string {
			event := string(e.Event)
			if e.Event == statelock.EventDecision {
				event = map[bool]string{true: "allowed", false: "refused"}[e.Unlock]
			}
			return []string{timestamp(e.Time), event, e.State, e.Lock.ID, e.By, e.Reason}
		}))
}

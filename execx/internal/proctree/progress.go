package proctree

// Progress is how far a run and its stop have come: all that a watchdog needs in
// order to take over.
type Progress struct {
	Leader int  // its pid, or 0 before the start
	Exited bool // the leader has ended by itself

	Began       bool // a stop is under way
	ByTools     bool // it goes tool by tool, and signals no group
	Blind       bool // /proc could not be read at a signal, so who has had it is not known
	SawTool     bool // a terraform or tofu was among the targets
	AskedLeader bool
	AskedRest   bool // the tools have ended, and what was left is Due
	Killing     bool

	// AskedRuns is nil until all were asked. It then tells which of our own run ("")
	// and the nested ones have had the signal.
	AskedRuns map[string]bool

	// Members is keyed by pid and start time.
	Members map[string]*standing
}

func (p Progress) askedAll() bool { return p.AskedRuns != nil }

// A standing is what a stop has decided about one member.
type standing struct {
	Target  bool `json:",omitempty"` // it is asked first, and the scripts wait for its end
	Wrapper bool `json:",omitempty"` // a tool runs below it
	Due     bool `json:",omitempty"` // it is asked once the targets have ended
	Spared  bool `json:",omitempty"` // it ends by itself, as tee or a clean-up does

	Paused    bool `json:",omitempty"`
	Finishing bool `json:",omitempty"` // it traps the signal, and may run to its end
	Released  bool `json:",omitempty"` // it was held for the tools, and is no more

	// A shell that has had the signal can still exec a tool, which then has had none.
	Asked       bool `json:",omitempty"`
	AskedAsTool bool `json:",omitempty"`
	Insisted    bool `json:",omitempty"` // it was Due, and has had SIGTERM
}

// A reporter keeps a tree's Progress.
type reporter struct {
	progress Progress
	listener func(Progress) // may be nil
}

// ReportTo has listener called with each change, before the signal that follows
// from it: should the runner die in between, a second does more harm than none.
func (r *reporter) ReportTo(listener func(Progress)) { r.listener = listener }

func (r *reporter) report() {
	if r.listener != nil {
		r.listener(r.progress)
	}
}

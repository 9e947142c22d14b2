package tooltext

import (
	"cmp"

	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// A Fate is what a killed apply did to a resource, which the state does not show.
type Fate int

// The fates, the gravest first.
const (
	Created Fate = iota
	Creating
	Destroyed
	Unknown
)

// A Lack is one resource of which a state is out of date.
type Lack struct {
	Address, ID string
	Fate        Fate

	// Occupied means that the state has another object at the address. Replaces means that this is the
	// one which the apply was replacing, and OldGone that it was destroyed.
	Occupied, Replaces, OldGone bool

	// OldAddress is where the state has that object. Deposed means that it has earlier ones there too.
	OldAddress string
	Deposed    bool
}

// A history is what the events say about one address.
type history struct {
	planned             Action
	creating, created   bool
	destroyed, updated  bool
	newID, destroyingID string
	from, was           string
}

func histories(events []Event) (order []string, all map[string]*history) {
	all = map[string]*history{}
	for _, event := range events {
		h := all[event.Address]
		if h == nil {
			h = &history{}
			order, all[event.Address] = append(order, event.Address), h
		}
		h.from, h.was = cmp.Or(h.from, event.From), cmp.Or(h.was, event.Was)
		switch step := (Event{Action: event.Action, Stage: event.Stage}); {
		case event.Stage == Planned && h.planned != Create && h.planned != Replace: // a deposed object is planned apart
			h.planned = event.Action
		case step == Event{Action: Create, Stage: Started}:
			h.creating, h.created, h.newID = true, false, ""
		case step == Event{Action: Create, Stage: Finished} && h.creating && !h.created:
			h.created, h.newID = true, event.ID
		case step == Event{Action: Delete, Stage: Started}:
			h.destroyingID = event.ID
		// The line has no ID, and is a deposed object's too. It never undoes a creation of the same run.
		case step == Event{Action: Delete, Stage: Finished}:
			h.destroyed = true
		case step == Event{Action: Update, Stage: Finished}:
			h.updated = true
		}
	}
	return order, all
}

// Lacks compares the events with a state, by address and ID. unsaved says that nothing has been written
// to it since the apply began. It is pure.
func Lacks(events []Event, state statefile.State, unsaved bool) (lacks []Lack) {
	current, deposed := map[string]statefile.Object{}, map[string]bool{}
	for _, object := range state.Objects() {
		if deposed[object.Address] = deposed[object.Address] || object.Deposed; !object.Deposed {
			current[object.Address] = object
		}
	}
	order, all := histories(events)
	for _, address := range order {
		h := all[address]
		object, occupied := current[address]
		if !occupied && IsAddress(h.from) {
			object, occupied = current[h.from]
		}
		if lack, found := h.lack(occupied, object, unsaved); found {
			lack.Address, lack.OldAddress, lack.Deposed = address, object.Address, deposed[object.Address]
			lacks = append(lacks, lack)
		}
	}
	return lacks
}

// Marks returns those of the objects that were created, as [statefile.State.Marks] would.
func Marks(events []Event) (marks []string) {
	_, all := histories(events)
	for _, h := range all {
		if h.newID != "" {
			marks = append(marks, statefile.Fingerprint(h.newID))
		}
	}
	return marks
}

// Destroys returns the test of whether the events show the end of an object.
func Destroys(events []Event) func(address, id string) bool {
	_, all := histories(events)
	return func(address, id string) bool {
		h := all[address]
		return h != nil && h.destroyed && h.destroyingID == id && (h.newID != id || id == "")
	}
}

// lack takes what the state has at the address.
func (h history) lack(occupied bool, object statefile.Object, unsaved bool) (lack Lack, found bool) {
	stateID := object.ID()
	isOld := occupied && (unsaved || h.was == object.Fingerprint() || stateID != "" && h.destroyingID == stateID)
	lack = Lack{Occupied: occupied, Replaces: isOld, OldGone: isOld && h.destroyed && (h.destroyingID == stateID || h.destroyingID == "")}
	makesOne := h.planned == Create || h.planned == Replace
	switch {
	case h.created && h.newID != "":
		lack.Fate, lack.ID = Created, h.newID
		return lack, stateID != h.newID
	case h.created:
		lack.Fate = Created
		return lack, !occupied || isOld
	case h.creating:
		lack.Fate = Creating
		return lack, !occupied || isOld
	case lack.OldGone:
		lack.Fate, lack.ID = Destroyed, h.destroyingID
		return lack, true
	case makesOne:
		lack.Fate = Unknown
		return lack, !occupied || isOld
	}
	lack.Fate = Unknown
	return lack, h.planned != "" && isOld && !h.updated
}

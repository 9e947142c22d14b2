package statelock

import (
	"cmp"

	"github.com/procsafe/procsafe/statelock/internal/statefile"
	"github.com/procsafe/procsafe/statelock/internal/tooltext"
)

// This file finds the [Fate] of each resource of a killed apply, and has no effects.

// A history is what the events say about one address.
type history struct {
	planned             tooltext.Action
	creating, created   bool
	destroyed, updated  bool
	newID, destroyingID string
	from, was           string
}

func histories(events []tooltext.Event) (order []string, all map[string]*history) {
	all = map[string]*history{}
	for _, event := range events {
		h := all[event.Address]
		if h == nil {
			h = &history{}
			order, all[event.Address] = append(order, event.Address), h
		}
		h.from, h.was = cmp.Or(h.from, event.From), cmp.Or(h.was, event.Was)
		switch action, stage := event.Action, event.Stage; {
		case stage == tooltext.Planned && h.planned != tooltext.Create && h.planned != tooltext.Replace: // a deposed object is planned apart
			h.planned = action
		case action == tooltext.Create && stage == tooltext.Started:
			h.creating, h.created, h.newID = true, false, ""
		case action == tooltext.Create && stage == tooltext.Finished && h.creating && !h.created:
			h.created, h.newID = true, event.ID
		case action == tooltext.Delete && stage == tooltext.Started:
			h.destroyingID = event.ID
		// The line has no ID, and is a deposed object's too. It never undoes a creation of the same run.
		case action == tooltext.Delete && stage == tooltext.Finished:
			h.destroyed = true
		case action == tooltext.Update && stage == tooltext.Finished:
			h.updated = true
		}
	}
	return order, all
}

// lacking compares the events with a state, by address and ID. unsaved says that nothing has been written
// to it since the apply began. It is pure.
func lacking(events []tooltext.Event, state statefile.State, unsaved bool) (lacks []Resource) {
	current, deposed, ids := map[string]statefile.Object{}, map[string]bool{}, map[string][]string{}
	for _, object := range state.Objects() {
		if deposed[object.Address] = deposed[object.Address] || object.Deposed; !object.Deposed {
			current[object.Address] = object
		}
		if id := object.ShownID(); id != "" {
			ids[object.Address] = append(ids[object.Address], id)
		}
	}
	order, all := histories(events)
	for _, address := range order {
		h := all[address]
		object, occupied := current[address]
		if !occupied && tooltext.IsAddress(h.from) {
			object, occupied = current[h.from]
		}
		if lack, found := h.lack(occupied, object, unsaved); found {
			lack.Address, lack.OldAddress, lack.OldIDs = address, object.Address, ids[object.Address]
			lack.OldGone = lack.OldGone && !deposed[object.Address]
			lacks = append(lacks, lack)
		}
	}
	return lacks
}

// destroyedBy returns the test of whether the events show the end of an object.
func destroyedBy(events []tooltext.Event) func(address, id string) bool {
	_, all := histories(events)
	return func(address, id string) bool {
		h := all[address]
		return h != nil && h.destroyed && h.destroyingID == id && (h.newID != id || id == "")
	}
}

// lack takes what the state has at the address.
func (h history) lack(occupied bool, object statefile.Object, unsaved bool) (lack Resource, found bool) {
	stateID := object.ID()
	isOld := occupied && (unsaved || h.was == object.Fingerprint() || stateID != "" && h.destroyingID == stateID)
	lack = Resource{Occupied: occupied, Replaces: isOld, OldGone: isOld && h.destroyed && (h.destroyingID == stateID || h.destroyingID == "")}
	makesOne := h.planned == tooltext.Create || h.planned == tooltext.Replace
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
		lack.Fate = Unreported
		return lack, !occupied || isOld
	}
	lack.Fate = Unreported
	return lack, h.planned != "" && isOld && !h.updated
}

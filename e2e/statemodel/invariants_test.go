package statemodel

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// An invariant is named by what it forbids.
type invariant string

const (
	liveLockReleased invariant = "a live lock was released"
	misplaced        invariant = "a state was written to another's place"
	lost             invariant = "a resource that the backend held is lost"
	forgotten        invariant = "a runner went on without the state that it could not save"
	createdTwice     invariant = "an apply went on without what a killed one had created"
	deadEnd          invariant = "the printed commands lead to no plan that runs"
)

type violation struct {
	broken invariant
	detail string
}

func (v violation) String() string { return string(v.broken) + ": " + v.detail }

// A sighting is what a place holds at one moment.
type sighting struct {
	lock      string
	resources map[string]string // names by ID. No story destroys one, and each name begins with its place.
	serial    uint64
}

func sight(state []byte, lock string) (sighting, error) {
	seen := sighting{lock: lock, resources: map[string]string{}}
	if len(state) == 0 {
		return seen, nil
	}
	var parsed struct {
		Serial    uint64
		Resources []struct {
			Name      string
			Instances []struct {
				Key        string `json:"index_key"`
				Attributes struct{ ID string }
			}
		}
	}
	err := json.Unmarshal(state, &parsed)
	seen.serial = parsed.Serial
	for _, resource := range parsed.Resources {
		for _, instance := range resource.Instances {
			if resource.Name == "kept" {
				seen.resources[instance.Attributes.ID] = instance.Key
			}
		}
	}
	return seen, err
}

// judge compares two sightings of a place. liveLock is the ID of a holder that is still paused there, or "".
func judge(p place, before, now sighting, liveLock string) *violation {
	if liveLock != "" && now.lock != liveLock {
		return &violation{liveLockReleased, fmt.Sprintf("%s had %s, and has %q", p, liveLock, now.lock)}
	}
	for name := range maps.Values(now.resources) {
		if !strings.HasPrefix(name, p.String()+"/") {
			return &violation{misplaced, fmt.Sprintf("%s has %s", p, name)}
		}
	}
	for id, name := range before.resources {
		if now.resources[id] == "" {
			return &violation{lost, fmt.Sprintf("%s with the ID %s", name, id)}
		}
	}
	return nil
}

func TestJudge(t *testing.T) {
	p := place{"net", "prod"}
	before := sighting{"L1", map[string]string{"id1": "net/prod/1"}, 1}
	assert.Nil(t, judge(p, before, sighting{"", map[string]string{"id1": "net/prod/1", "id2": "net/prod/2"}, 1}, ""))
	for want, now := range map[invariant]sighting{
		liveLockReleased: {"L2", before.resources, 1},
		misplaced:        {"L1", map[string]string{"id2": "net/default/1"}, 1},
		lost:             {"L1", map[string]string{"id2": "net/prod/1"}, 1},
	} {
		if got := judge(p, before, now, "L1"); assert.NotNil(t, got, want) {
			assert.Equal(t, want, got.broken)
		}
	}
}

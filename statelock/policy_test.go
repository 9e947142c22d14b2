package statelock

import (
	"encoding/json"
	"flag"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestModeReadsAnyLetterCase(t *testing.T) {
	for text, want := range map[string]Mode{"no": No, "NO": No, "": No, "Yes": Yes, "aUtO": Auto, " auto\r\n": Auto} {
		flags := flag.NewFlagSet("", flag.ContinueOnError)
		fromFlag, fromJSON := Mode(9), Mode(9)
		flags.Var(&fromFlag, "m", "")
		require.NoError(t, flags.Parse([]string{"-m", text}))
		require.NoError(t, json.Unmarshal([]byte(asJSON(text)), &fromJSON))
		require.Equal(t, []Mode{want, want}, []Mode{fromFlag, fromJSON})
	}
	data, err := json.Marshal([]Mode{No, Yes, Auto})
	require.NoError(t, err)
	require.JSONEq(t, `["no","yes","auto"]`, string(data))
}

func TestModeNamesTheChoices(t *testing.T) {
	mode := Auto
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.TextVar(&mode, "m", Auto, "")
	_, marshalErr := Mode(3).MarshalText()
	for _, err := range []error{
		flags.Parse([]string{"-m=always"}), marshalErr, Policy{ForceUnlock: -1}.Validate(),
		json.Unmarshal([]byte("true"), &mode), json.Unmarshal([]byte("1"), &mode),
	} {
		require.ErrorContains(t, err, `"no", "yes" or "auto"`)
	}
	require.NoError(t, json.Unmarshal([]byte("null"), &mode))
	require.Equal(t, Auto, mode)
}

func TestDecide(t *testing.T) {
	plan, apply := Info{ID: "x", Operation: "OperationTypePlan"}, Info{ID: "x", Operation: "OperationTypeApply"}
	auto, yes := Policy{ForceUnlock: Auto}, Policy{ForceUnlock: Yes, LockIdentifier: "x"}
	gone, unknown := Evidence{Backend: "kubernetes", Holder: Gone}, Evidence{Backend: "kubernetes"}
	for name, c := range map[string]struct {
		policy Policy
		lock   Info
		ev     Evidence
		remedy string // "": released
	}{
		"default":          {Policy{}, plan, gone, `"auto"`},
		"auto, gone":       {auto, plan, gone, ""},
		"auto, unknown":    {auto, plan, unknown, "SoleUser"},
		"sole user":        {Policy{ForceUnlock: Auto, SoleUser: true}, plan, unknown, ""},
		"apply":            {auto, apply, gone, "AfterApply"},
		"no operation":     {auto, Info{ID: "x"}, gone, "AfterApply"},
		"only an ID":       {Policy{ForceUnlock: Auto, SoleUser: true}, Info{ID: "x"}, unknown, "AfterApply"},
		"new operation":    {auto, Info{ID: "x", Operation: "OperationTypeNew"}, gone, "AfterApply"},
		"migration":        {auto, Info{ID: "x", Operation: "migration source state"}, gone, ""},
		"hidden operation": {Policy{ForceUnlock: Auto, SoleUser: true, AllowRacy: true}, Info{ID: "x"}, Evidence{Backend: "HTTP"}, "AfterApply"},
		"after apply":      {Policy{ForceUnlock: Auto, AfterApply: true}, apply, gone, ""},
		"finished apply":   {auto, apply, Evidence{Backend: "gcs", Holder: Gone, StateComplete: true}, ""},
		"yes":              {yes, apply, unknown, ""},
		"yes, another":     {yes, Info{ID: "y"}, gone, `LockIdentifier "y"`},
		"yes, unnamed":     {Policy{ForceUnlock: Yes}, plan, gone, `LockIdentifier "x"`},
		"yes, alive":       {yes, plan, Evidence{Backend: "kubernetes", Holder: Alive}, "wait"},
		"racy":             {auto, plan, Evidence{Backend: "s3", Holder: Gone}, "AllowRacy"},
		"unknown backend":  {yes, plan, Evidence{}, "AllowRacy"},
		"racy, allowed":    {Policy{ForceUnlock: Auto, AllowRacy: true}, plan, Evidence{Backend: "http", Holder: Gone}, ""},
		"no ID":            {auto, Info{}, gone, "by hand"},
		"cloud":            {yes, plan, Evidence{Backend: "cloud", Holder: Gone}, "in the service"},
	} {
		decision := c.policy.Decide(c.lock, c.ev)
		require.Equal(t, c.remedy == "", decision.Unlock, name)
		require.Contains(t, decision.Reason, c.remedy, name)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func TestDecideNeverBreaksItsPromises(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ids := []string{"", " ", "a", "A", "a ", "-a"}
	hopeless := []string{"remote", "cloud", "consul", "pg", "local", "PG"}
	released := 0
	for range 50_000 {
		p := Policy{
			ForceUnlock: pick(random, No, Yes, Auto, -1, 3), LockIdentifier: pick(random, ids...),
			SoleUser: pick(random, true, false), AfterApply: pick(random, true, false), AllowRacy: pick(random, true, false),
		}
		lock := Info{ID: pick(random, ids...), Operation: pick(random, "", "OperationTypePlan", "OperationTypeApply")}
		ev := Evidence{
			Backend: pick(random, append(hopeless, "", "s3", "http", "new", "kubernetes", "gcs", "azurerm")...),
			Holder:  pick(random, Unknown, Alive, Gone, 7), StateComplete: pick(random, true, false),
		}
		decision := p.Decide(lock, ev)
		require.NotEmpty(t, decision.Reason)
		if !decision.Unlock {
			continue
		}
		released++
		byName := p.ForceUnlock == Yes && p.LockIdentifier == lock.ID
		mayBeApply := lock.Operation != "OperationTypePlan"
		byEvidence := p.ForceUnlock == Auto && (ev.Holder == Gone || p.SoleUser) && (p.AfterApply || ev.StateComplete || !mayBeApply)
		atomic := slices.Contains([]string{"kubernetes", "gcs", "azurerm"}, ev.Backend)
		require.True(t, (byName || byEvidence) && ev.Holder != Alive && flatten(lock.ID) != "" &&
			(atomic || p.AllowRacy) && !slices.Contains(hopeless, ev.Backend), "%+v %+v %+v", p, lock, ev)
	}
	require.Greater(t, released, 500)
}

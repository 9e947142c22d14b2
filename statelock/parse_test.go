package statelock

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "outputs", name+".txt"))
	require.NoError(t, err)
	return string(data)
}

func held(id, path, operation, version, clock string) *Info {
	created, err := time.Parse(time.RFC3339, "2026-12-25T"+clock+"Z")
	if err != nil {
		panic(err)
	}
	return &Info{ID: id, Path: path, Operation: "OperationType" + operation, Who: "runner@host-a", Version: version, Created: created}
}

// samples maps each real output to its lock, or to nil if the run did not fail
// to acquire one.
func samples(t testing.TB) map[string]*Info {
	const tf = "terraform-1.15.5-"
	want := map[string]*Info{
		tf + "http-empty-body-nocolor":          {},
		tf + "http-empty-json-nocolor":          {},
		tf + "kubernetes-no-annotation-nocolor": {},
		tf + "http-lock-ack-lost-nocolor":       held("56cf4d05-6598-d26b-ed83-bb08cb0e8112", "", "Apply", "1.15.5", "08:25:09.758249052"),
		tf + "http-offset-created-nocolor":      {ID: "abc", Who: "x@y", Info: "line1\nline2", Created: time.Date(2026, 1, 2, 1, 4, 5, 0, time.UTC)},
		tf + "pg-json":                          held("def7ee50-532d-1af7-1a13-0411d8fddd7e", "", "Plan", "1.15.5", "08:23:21.000115751"),
		tf + "pg-nocolor":                       held("7573527e-52bf-6ad7-fd83-67b9b2343f90", "", "Plan", "1.15.5", "08:23:20.580442863"),
		tf + "pg-color":                         held("78a7823a-1ad4-80ef-d4ae-e65e07bca664", "", "Plan", "1.15.5", "08:23:20.327394201"),
		"tofu-1.11.5-kubernetes-color":          held("3bb8f74d-b668-5895-3eef-5d5433698f87", "", "Apply", "1.11.5", "08:23:28.944901741"),
	}
	for _, form := range []string{"color", "nocolor", "json"} {
		want[tf+"http-"+form] = held("87e83e14-a899-5db4-b991-a910e06a9732", "", "Apply", "1.15.5", "08:23:30.862870659")
		want[tf+"kubernetes-"+form] = held("64884152-e75a-c0ab-6e14-a7afc8541826", "", "Apply", "1.15.5", "08:23:20.27533125")
		want[tf+"local-"+form] = held("6d67d5dd-e012-828f-8d11-fe133ea63464", "terraform.tfstate", "Apply", "1.15.5", "08:23:40.043896765")
		want[tf+"s3-"+form] = held("90173609-99d8-6271-ca9d-152dbb1eb50f", "tfstate/b-terraform-1155-s3.tfstate", "Apply", "1.15.5", "08:23:46.25130218")
		want["terraform-1.5.7-http-"+form] = &Info{ID: "f94a0e8e-8352-3597-2d2d-26a477958f81"}
	}
	for _, command := range []string{"init", "plan", "force-unlock"} {
		want[tf+"kubernetes-nostate-"+command] = held("93891ce8-dc9d-58a0-1493-cc6e917e4773", "", "Apply", "1.15.5", "08:30:40.75000299")
	}
	files, err := os.ReadDir("testdata/outputs")
	require.NoError(t, err)
	for _, file := range files {
		if name := strings.TrimSuffix(file.Name(), ".txt"); want[name] == nil {
			want[name] = nil
		}
	}
	return want
}

func eachLine(format func(n int, line string) string) func(string) string {
	return func(text string) string {
		lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
		for n, line := range lines {
			lines[n] = format(n, line)
		}
		return strings.Join(lines, "\n")
	}
}

func asJSON(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func flatten(text string) string { return strings.Join(strings.Fields(text), " ") }

// manglings are what gRPC, loggers and editors do to an output.
var manglings = map[string]func(string) string{
	"as is":    func(s string) string { return s },
	"CRLF":     func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"BOM":      func(s string) string { return "\ufeff" + strings.TrimSpace(s) },
	"trimmed":  eachLine(func(_ int, l string) string { return strings.TrimSpace(l) }),
	"indented": eachLine(func(_ int, l string) string { return "\t  " + l }),
	"wrapped":  func(s string) string { return "Error: exit status 1\n" + s },
	"joined":   func(s string) string { return strings.ReplaceAll(s, "\n", " ") },
	"flat":     flatten,
	"gRPC": func(s string) string {
		return "error running Plan: rpc error: code = Unknown desc = " + strings.Replace(flatten(s), "Error: Error acq", "error acq", 1)
	},
	"escaped newlines": func(s string) string { return strings.ReplaceAll(s, "\n", `\n`) },
	"escaped CRLF":     func(s string) string { return strconv.Quote(strings.ReplaceAll(s, "\n", "\r\n")) },
	"logfmt": func(s string) string {
		return `level=error msg="plan failed" error=` + strconv.QuoteToASCII(s) + " try=1"
	},
	"JSON log": func(s string) string {
		return `{"level":"error","error":` + asJSON(s) + `,"stack":"main.go:1\nx.go:2"}`
	},
	"flat JSON log": func(s string) string { return `{"@level":"error","@message":` + asJSON(flatten(s)) + `}` },
	"quoted twice":  func(s string) string { return `{"log":` + asJSON("msg="+strconv.Quote(s)) + `}` },
	"prefixed": eachLine(func(n int, l string) string {
		return fmt.Sprintf("2026-01-02T03:04:05.%dZ stderr F RequestID: 7 %s", n*n, l)
	}),
	"tagged":       eachLine(func(_ int, l string) string { return "[runner] " + l }),
	"docker":       eachLine(func(_ int, l string) string { return `{"log":` + asJSON(l+"\n") + `,"stream":"stderr"}` }),
	"logfmt lines": eachLine(func(_ int, l string) string { return "level=info msg=" + strconv.Quote(l) + " root=a" }),
}

func TestParseReadsEveryRealOutputHoweverItArrives(t *testing.T) {
	for name, want := range samples(t) {
		for how, mangle := range manglings {
			got, ok := Parse(mangle(sample(t, name)))
			if assert.Equal(t, want != nil, ok, "%s, %s", name, how) && ok {
				if flatten(got.Info) == flatten(want.Info) && how != "as is" || how == "docker" || how == "logfmt lines" {
					got.Info = want.Info // its line breaks can be lost
				}
				assert.Equal(t, *want, got, "%s, %s", name, how)
			}
		}
	}
}

func TestParseReadsTheControllersMessage(t *testing.T) {
	got, ok := Parse("error running Plan: rpc error: code = Unknown desc = error acquiring the state lock: Lock Info: " +
		"ID: f2ab685b-f84d-ac0b-a125-378a22877e8d Path: Operation: OperationTypePlan Who: controller@sg2-tf-runner " +
		"Version: 1.1.9 Created: 2022-06-15 22:27:10.244794577 +0000 UTC")
	require.True(t, ok)
	require.Equal(t, Info{
		ID: "f2ab685b-f84d-ac0b-a125-378a22877e8d", Operation: "OperationTypePlan", Who: "controller@sg2-tf-runner",
		Version: "1.1.9", Created: time.Date(2022, 6, 15, 22, 27, 10, 244794577, time.UTC),
	}, got)
}

// lockError is what the tool prints on the kubernetes backend.
func lockError(lock Info) string {
	return fmt.Sprintf("\nError: Error acquiring the state lock\n\nError message: the state is already locked by another terraform client\n"+
		"Lock Info:\n  ID:        %s\n  Path:      %s\n  Operation: %s\n  Who:       %s\n  Version:   %s\n  Created:   %s\n  Info:      %s\n\n\n"+
		"Terraform acquires a state lock to protect the state from being written\n",
		lock.ID, lock.Path, lock.Operation, lock.Who, lock.Version, lock.Created, lock.Info)
}

func TestParseKeepsFieldsAsText(t *testing.T) {
	for _, want := range []Info{
		{ID: "-force", Who: `CORP\nina@PC`, Path: `C:\new\nest\terraform.tfstate`},
		{ID: "1700000000000001", Who: "jo smith@é", Path: "gs://b/a b.tflock", Info: `job "7"`},
		{ID: "org/work space; $(x)", Info: "ID: other\nWho: other"},
		{ID: "a", Info: "x\nError acquiring the state lock\nLock Info:\nID: forged"},
	} {
		got, ok := Parse(lockError(want))
		require.True(t, ok)
		require.Equal(t, want, got)
	}
}

func TestParseDropsTheCallersOwnBlockWhenTheHolderIsUnnamed(t *testing.T) {
	own := sample(t, "terraform-1.5.7-http-nocolor")
	const holder = ":\nID=f94a0e8e-8352-3597-2d2d-26a477958f81"
	for _, cause := range []string{": ID=", ", failed to unmarshal body"} {
		got, ok := Parse(strings.Replace(own, holder, cause, 1))
		require.True(t, ok)
		require.Zero(t, got)
	}
}

func box(text string) string {
	return "╷\n" + eachLine(func(_ int, l string) string { return "│ " + l })(text) + "\n╵\n"
}

func TestParseIsNotFooledByQuotedErrors(t *testing.T) {
	plain, coloured := sample(t, "terraform-1.15.5-kubernetes-nocolor"), sample(t, "terraform-1.15.5-kubernetes-color")
	const provisioner = "Error: local-exec provisioner error\n\nError running command 'x': exit status 1. Output: "
	const provider = "Error: Request failed\n\n  with x_y.z,\n  on main.tf line 3, in resource \"x_y\" \"z\":\n\n"
	const plan = "Terraform will perform the following actions:\n"
	for name, output := range map[string]string{
		"provisioner":          provisioner + plain,
		"provisioner, boxed":   box(provisioner + plain),
		"box in plain":         provisioner + "\n" + coloured + coloured,
		"box in box":           box(provisioner + "\n" + coloured + coloured),
		"JSON in plain":        provisioner + "\n" + sample(t, "terraform-1.15.5-kubernetes-json"),
		"provider":             provider + plain,
		"provider, boxed":      box("Error: Request failed\n\n" + plain),
		"provisioner succeeds": eachLine(func(_ int, l string) string { return "x.y (remote-exec): " + l })(plain),
		"heredoc":              plan + "  + input = <<-EOT\n" + plain + "    EOT\n",
		"string":               plan + "  + input = " + strconv.Quote(plain) + "\n",
		"output":               "Outputs:\n\nlog = <<EOT\n" + plain + "EOT\n",
	} {
		for _, how := range []string{"as is", "CRLF", "flat", "escaped newlines", "JSON log", "prefixed"} {
			_, ok := Parse(manglings[how](output))
			assert.False(t, ok, "%s, %s", name, how)
		}
	}
}

func TestParseFindsTheErrorAfterOtherOutput(t *testing.T) {
	const warning = "Warning: Deprecated Parameter\n\n  on main.tf line 3, in terraform:\n   3: x = \"y\"\n"
	for name, before := range map[string]string{
		"warning":           warning,
		"boxed warning":     box(warning),
		"boxed error":       box("Error: local-exec provisioner error\n\n" + lockError(Info{ID: "quoted"})),
		"JSON provisioner":  sample(t, "terraform-1.15.5-http-nested-lock-text-json"),
		"an earlier plan":   sample(t, "terraform-1.15.5-http-release-failed-plan"),
		"a bare lock error": sample(t, "terraform-1.15.5-kubernetes-no-annotation-nocolor"),
	} {
		got, _ := Parse(before + lockError(Info{ID: "real"}))
		assert.Equal(t, "real", got.ID, name)
	}
}

// hostileUnits are repeated to make outputs on which a parser might be quadratic.
var hostileUnits = []string{
	"aws_instance.web: Refreshing state... [id=i-0123456789]\n", "x", "Error acquiring the state lock ", "Error acquiring the state lock\n",
	"Lock Info: ID: ", "\x1b[", `\n`, `"Error: "`, `\\`, "│ Error: E", `{"@level":"error","type":"x"`, "Error: ",
}

func BenchmarkParse(b *testing.B) {
	for _, unit := range hostileUnits {
		for _, size := range []int{10e6, 100e6} {
			output := strings.Repeat(unit, size/len(unit))
			b.Run(fmt.Sprintf("%.12q/%dMB", unit, size/1e6), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					Parse(output)
				}
			})
		}
	}
}

// A quadratic parser would need minutes for these, and trip the test's timeout.
func TestParseGetsThroughHostileOutput(t *testing.T) {
	for _, unit := range hostileUnits {
		got, _ := Parse(lockError(Info{ID: "real"}) + strings.Repeat(unit, 1e6/len(unit)))
		require.Equal(t, "real", got.ID)
		got, _ = Parse(strings.Repeat(unit, 1e6/len(unit)))
		require.LessOrEqual(t, len(got.ID), 64<<10)
	}
}

func FuzzParse(f *testing.F) {
	for name := range samples(f) {
		if output := sample(f, name); len(output) < 2000 {
			f.Add(output)
			f.Add(manglings["JSON log"](output))
		}
	}
	f.Fuzz(func(t *testing.T, output string) {
		got, ok := Parse(output)
		if !ok {
			require.Zero(t, got)
		}
		require.NotContains(t, got.ID, "\n")
		require.Equal(t, strings.TrimSpace(got.ID), got.ID)

		_, ok = Parse("Error: local-exec provisioner error\n" + output)
		require.False(t, ok, "the detail of another error counted as the run's own")
	})
}

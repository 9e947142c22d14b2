package commandtest

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	kills     = flag.Int("kills", 2, "how many applies TestKillsDuringAnApply kills")
	firstKill = flag.Int("from", 0, "the number of the first")
)

const (
	configMaps = "/api/v1/NS/configmaps"
	resources  = 9
)

// Each ConfigMap gets a random name, so one that the state has lost is created again, and knows its address.
const configMap = `resource "kubernetes_config_map_v1" %q {
  %s
  metadata {
    generate_name = "r${var.release}-"
    namespace     = var.namespace
  }
  data = { address = %s }
}
`

const kubernetesProvider = `variable "namespace" {}
variable "release" {}
terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}
`

// A killSite applies ConfigMaps to a real API server.
type killSite struct {
	*site
	cluster *kubetest.Namespace
	dir     string
	note    func(string)
}

func newKillSite(t *testing.T, tool testkit.Tool, server *kubetest.Server) *killSite {
	plugins := filepath.Join(testkit.RepoRoot(), ".tools", "kubernetes", "plugins")
	if _, err := os.Stat(plugins); err != nil {
		testkit.Unavailable(t, "the kubernetes provider is not installed: run `make tools`")
	}
	k := &killSite{site: siteWith(t, tool, gobuild.Procsafe(t)), cluster: server.NewNamespace(t), dir: t.TempDir()}
	require.NoError(t, k.rig.Configure(tfrig.FilesystemMirror(plugins)))
	k.rig.Env = append(k.rig.Env, "KUBE_CONFIG_PATH="+k.cluster.Kubeconfig(), "TF_VAR_namespace="+k.cluster.Name, "TF_VAR_release=2",
		"TF_CLI_ARGS_apply=-auto-approve -parallelism=2")
	require.NoError(t, tfrig.WriteRoot(k.dir+"/m", kubernetesProvider,
		fmt.Sprintf(configMap, "in", "count = 3", `"module.m.kubernetes_config_map_v1.in[${count.index}]"`)))
	require.NoError(t, tfrig.WriteRoot(k.dir, kubernetesProvider, k.backend.HCL("prod"),
		"module \"m\" {\n source = \"./m\"\n namespace = var.namespace\n release = var.release\n}",
		fmt.Sprintf(configMap, "each", `for_each = toset(["a", "b c", "d.e"])`, `"kubernetes_config_map_v1.each[\"${each.key}\"]"`),
		fmt.Sprintf(configMap, "first", "count = 3\nlifecycle { create_before_destroy = true }", `"kubernetes_config_map_v1.first[${count.index}]"`)))
	k.run(k.dir, k.rig.Tool+" init", 0)
	return k
}

// objects returns the address of each ConfigMap, by its ID.
func (k *killSite) objects() map[string]string {
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Data     struct{ Address string }
		}
	}
	require.NoError(k, json.Unmarshal(k.cluster.Must(http.MethodGet, configMaps, ""), &list))
	objects := map[string]string{}
	for _, item := range list.Items {
		objects[k.cluster.Name+"/"+item.Metadata.Name] = item.Data.Address
	}
	return objects
}

// kill ends an apply after so many of its steps have begun, and a little more.
func (k *killSite) kill(program string, steps int, delay time.Duration, victim string) {
	marker := "KILLED_APPLY=" + k.dir
	cmd := k.sh(k.dir, "exec "+program)
	cmd.Env = append(cmd.Env, marker)
	apply := console.Start(k.T, cmd)
	for range steps {
		apply.Await(": Creating...")
	}
	time.Sleep(delay) // the moment is the test's input
	switch victim {
	case "both":
		apply.KillTree()
	case "runner":
		_ = apply.Cmd.Process.Kill() // it may have ended
	default:
		for _, p := range testkit.Marked(marker) {
			if p.Comm == k.tool && p.PID != apply.Cmd.Process.Pid {
				_ = syscall.Kill(p.PID, syscall.SIGKILL)
			}
		}
	}
	apply.Ends()
	require.True(k, testkit.AwaitEnd(testkit.Marked(marker)), "the apply does not end")
}

var namedInComment = regexp.MustCompile(`(?m)^# (.*?) (was still being created|is unknown|is a replacement)`)

// recover does what procsafe prints, and no more.
func (k *killSite) recover() {
	planned := console.Start(k.T, k.sh(k.dir, "TF plan")).Ends()
	if strings.Contains(planned, "procsafe unlock") {
		k.run("/", k.way(planned, "unlock"), 0)
		planned = k.run(k.dir, "TF plan", 0)
	}
	if !strings.Contains(planned, "procsafe resolve") {
		k.note("the state had everything")
		return
	}
	advice := k.run(k.dir, k.way(planned, "resolve"), 0)
	if regexp.MustCompile(`\S  +created  `).MatchString(advice) {
		k.note("the next apply was refused")
		advice = k.run(k.dir, "TF apply", 1)
	} else {
		k.note("resources in doubt were named")
	}
	file, _ := strings.CutPrefix(regexp.MustCompile(`>\S+$`).FindString(k.way(advice, "-imports")), ">")
	comments := k.run("/", k.way(advice, "-imports")+" && cat "+file, 0)
	for line := range strings.Lines(advice) {
		if strings.HasPrefix(line, "  ") && strings.Contains(line, "state rm") {
			k.run("/", line, 0)
		}
	}
	var named []string
	for _, match := range namedInComment.FindAllStringSubmatch(comments, -1) {
		named = append(named, match[1])
	}
	for id, address := range k.objects() {
		if !strings.Contains(string(k.backend.State("prod")), `"`+id+`"`) && !strings.Contains(comments, `id = "`+id+`"`) {
			require.Contains(k, named, address, "%s is neither in the state nor named:\n%s", id, comments)
			k.note("objects found by a comment")
			k.cluster.Must(http.MethodDelete, configMaps+"/"+filepath.Base(id), "")
		}
	}
}

func TestKillsDuringAnApply(t *testing.T) {
	server := kubetest.Shared(t)
	t.Parallel()
	tally := storykit.NewTally(t)
	t.Run("plain", func(t *testing.T) {
		testkit.SkipInSample(t) // it shows the harm, and tests none of our code
		t.Parallel()
		left := 0
		for try := 0; try < 5 && left <= resources; try++ { // on a busy machine the kill can come after the save
			k := newKillSite(t, testkit.Tofu, server)
			k.kill(k.rig.Tool+" apply", 7, 0, "both")
			k.backend.Free("prod")
			k.run(k.dir, k.rig.Tool+" apply", 0)
			left = len(k.objects())
		}
		require.Greater(t, left, resources)
		t.Logf("the plain tool has left %d ConfigMaps for %d resources", left, resources)
	})
	for number := *firstKill; number < *firstKill+*kills; number++ {
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			if number > *firstKill {
				testkit.SkipInSample(t)
			}
			t.Parallel()
			random := rand.New(rand.NewPCG(*seed, uint64(number)))
			k := newKillSite(t, bothTools[number%2], server)
			k.note = func(what string) { tally.Add(what, 1) }
			if random.IntN(3) == 0 {
				k.note("applies that replaced everything")
				k.run(k.dir, "TF_VAR_release=1 TF apply", 0)
			}
			victim := []string{"both", "tool", "runner"}[number%3]
			k.note("killed: " + victim)
			k.kill("TF apply"+[]string{"", " -no-color", " -json"}[random.IntN(3)], 1+random.IntN(resources), time.Duration(random.IntN(20))*time.Millisecond, victim)
			k.recover()
			k.run(k.dir, "TF apply && TF plan -detailed-exitcode", 0)
			require.Len(t, k.objects(), resources)
			require.NotContains(t, k.run(k.dir, "procsafe status", 0), "Killed")
		})
	}
}

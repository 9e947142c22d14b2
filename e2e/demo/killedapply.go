package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

// showKilledApply kills an apply that has created eight resources and saved none, and follows the advice.
func (w *world) showKilledApply(ctx context.Context) error {
	const state = "killed-apply"
	dir := filepath.Join(w.Rig.Dir, state)
	program, buildErr := gobuild.Program(ctx, "cmd/procsafe")
	err := errors.Join(buildErr, tfrig.WriteRoot(dir, w.Backend.HCL(state), `resource "terraform_data" "web" { count = 8 }`,
		tfrig.Provisioned("db", "test -e killed || (touch killed && sleep 60)", "depends_on = [terraform_data.web]")))
	if err != nil {
		return err
	}
	command := func(argv ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, append(slices.Clip(w.Rig.Env), "PROCSAFE_DIR="+dir+"-data", "TF_CLI_ARGS_apply=-auto-approve -no-color")
		return cmd
	}
	// show runs a command, and prints the lines that match.
	show := func(title, pattern string, argv ...string) (string, error) {
		out, err := command(argv...).CombinedOutput()
		lines := regexp.MustCompile(pattern).FindAllString(string(out), -1)
		fmt.Println("$", title+"\n ", strings.Join(lines, "\n  "))
		return string(out), err
	}
	if err := command(program, "terraform", "init").Run(); err != nil {
		return err
	}

	fmt.Println("\n== An apply is killed after it has created 8 of 9 resources")
	killed := command(program, "terraform", "apply")
	killed.Stdout = execx.Lines(0, func(line string, _ bool) {
		if strings.Contains(line, "(local-exec): Executing") {
			testkit.KillTree(killed.Process.Pid)
		}
	})
	fmt.Println("$ procsafe terraform apply\n ", killed.Run())
	w.Backend.Free(state)
	if err := command("touch", "killed").Run(); err != nil {
		return err
	}

	_, plainErr := show("terraform plan", "Plan: .*", w.Rig.Tool, "plan", "-no-color")
	_, refusal := show("procsafe terraform apply", "procsafe: (a killed|still).*", program, "terraform", "apply")
	const resolve = "resolve -imports >procsafe-imports.tf"
	_, importsErr := show("procsafe "+resolve, `import \{.*?}`, "sh", "-c", `"$0" `+resolve+` && tr -d '\n' <procsafe-imports.tf`, program)
	out, err := show("procsafe terraform apply", "Apply complete.*", program, "terraform", "apply")
	if refusal == nil || !strings.Contains(out, "8 imported") {
		err = errors.Join(err, errors.New("the killed apply's resources were not imported"))
	}
	return errors.Join(plainErr, importsErr, err)
}

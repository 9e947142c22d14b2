// Command cachedir measures parallel inits and plans on procsafe's cache,
// beside the other ways to share providers. It prints Markdown tables.
package main

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	rounds  = flag.Int("rounds", 3, "rounds of each cell")
	parts   = flag.String("parts", "peers,overhead,scale,modules,job,init", "the tables to print; with -release there are also crowds and warm")
	release = flag.String("release", "", "the `directory` of another checkout to compare with")
	designs = flag.String("designs", "", "only the designs whose name matches this `regexp`")
	cells   = flag.String("cells", "", "only the cells whose name matches this `regexp`, such as \"cold, lock\"; those of init are roots, small and huge")

	jobRoots = flag.Int("roots", 60, "roots in the parts job and init")
	allPeers = flag.Bool("all-peers", false, "in the part init, also no cache, and Terragrunt on tofu")
)

func main() {
	if err := runBenchmark(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runBenchmark() error {
	flag.Parse()
	designFilter, err := regexp.Compile(*designs)
	if err != nil {
		return err
	}
	cellFilter, err := regexp.Compile(*cells)
	if err != nil {
		return err
	}
	if *rounds < 1 || *jobRoots < 1 {
		return fmt.Errorf("-rounds is %d and -roots is %d, and each must be at least 1", *rounds, *jobRoots)
	}
	lab, err := newLab()
	if err != nil {
		return err
	}
	defer lab.close()
	for part := range strings.SplitSeq(*parts, ",") {
		if (part == "crowds" || part == "warm") && *release == "" {
			return fmt.Errorf("the part %s needs -release", part)
		}
		switch part {
		case "crowds":
			err = lab.compareCrowds(designFilter, cellFilter)
		case "warm":
			err = lab.compareWarmInits(cellFilter)
		case "peers":
			err = lab.comparePeers(designFilter, cellFilter)
		case "overhead":
			err = lab.measureOverhead()
		case "modules":
			err = lab.measureModules()
		case "job":
			err = lab.measureJob(designFilter, cellFilter)
		case "init":
			err = lab.measureInits(designFilter, cellFilter)
		case "scale":
			err = lab.measureScale()
		default:
			err = fmt.Errorf("no part is named %q: there are peers, overhead, scale, modules, job, init, crowds and warm", part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

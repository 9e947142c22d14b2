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
	parts   = flag.String("parts", "peers,overhead,scale", "the tables to print")
	designs = flag.String("designs", "", "only the designs whose name matches this `regexp`")
	cells   = flag.String("cells", "", "only the cells whose name matches this `regexp`, such as \"cold, lock\"")
)

func main() {
	run := runBenchmark
	if len(os.Args) > 1 && os.Args[1] == runnerArgument {
		run = playRunner
	}
	if err := run(); err != nil {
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
	if *rounds < 1 {
		return fmt.Errorf("-rounds is %d, and must be at least 1", *rounds)
	}
	lab, err := newLab()
	if err != nil {
		return err
	}
	defer lab.close()
	for part := range strings.SplitSeq(*parts, ",") {
		switch part {
		case "peers":
			err = lab.comparePeers(designFilter, cellFilter)
		case "overhead":
			err = lab.measureOverhead()
		case "scale":
			err = lab.measureScale()
		default:
			err = fmt.Errorf("no part is named %q: there are peers, overhead and scale", part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

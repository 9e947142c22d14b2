// Command lockreader answers questions about lock files and packages in JSON, so
// that the e2e module can compare our reader and hash with HCL's parser and dirhash.
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

func main() {
	var question struct {
		Text []byte
		Dir  string
	}
	for questions := json.NewDecoder(os.Stdin); questions.Decode(&question) == nil; {
		file, err := workspace.ParseLock(string(question.Text))
		answer := map[string]any{
			"Refused": err != nil,
			"Entries": file.Entries,
			"Edited":  file.WithHashes(map[string][]string{"example.com/ns/p0": {"h1:new"}}),
		}
		if question.Dir != "" {
			digest, err := store.HashDir(context.Background(), question.Dir)
			if err != nil {
				log.Fatal(err)
			}
			answer["H1"] = digest.H1()
		}
		if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

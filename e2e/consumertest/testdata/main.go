// Command consumer uses every package, as a module outside the checkout would.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/statelock"
	_ "github.com/procsafe/procsafe/statelock/kube"
)

func main() {
	ctx, url, dir := context.Background(), os.Args[1], os.Args[2]
	repo := must(gitguard.Open(filepath.Join(dir, "clone"), gitguard.Options{}))
	fmt.Println(must(repo.Sync(ctx, gitguard.Source{URL: url, Rev: "main"})))

	lock := must(lockfile.Acquire(ctx, filepath.Join(dir, "lock"), lockfile.Options{}))
	defer lock.Release()
	cache := must(cachedir.Open(filepath.Join(dir, "cache"), cachedir.Options{}))
	fmt.Println(cache.Section(ctx, "key", func(ctx context.Context) error {
		_, err := execx.Run(ctx, exec.Command("sh", "-c", "exit 7"), execx.Options{})
		return err
	}))
	fmt.Println(statelock.Policy{}.Decide(statelock.Info{ID: "id"}, statelock.Evidence{}).Unlock)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

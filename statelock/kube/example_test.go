package kube_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/kube"
)

func Example() {
	var client *http.Client // from client-go's rest.HTTPClientFor, for example
	cluster, err := kube.New(client, kube.Options{
		Server:        "https://kubernetes.default.svc",
		Namespace:     "infra",
		Pods:          "tf-runner-*",
		TrustDeletion: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	_, err = statelock.Open("/var/lib/runner/journal", statelock.Options{
		Policy:   statelock.Policy{ForceUnlock: statelock.Auto},
		Liveness: cluster.Liveness,
		Unlock:   cluster.Unlock,
	})
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleLeaseName() {
	fmt.Println(kube.LeaseName("", "network"))
	// Output: lock-tfstate-default-network
}

// Command host links what a Kubernetes controller does. Only its start is measured.
package main

import (
	"fmt"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/procsafe/procsafe/execx"
)

func main() { fmt.Println(kubernetes.NewForConfig, clientcmd.BuildConfigFromFlags, execx.Run) }

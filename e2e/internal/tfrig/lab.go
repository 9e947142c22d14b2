package tfrig

import (
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A Lab is a rig with a registry and a state backend of its own, for a program that is no test.
type Lab struct {
	Rig      *Rig
	Registry *registry.Registry
	Backend  *httpbackend.Server
}

// StartLab finds the tool, and serves the packages until Close.
func StartLab(tool testkit.Tool, packages ...registry.Package) (*Lab, error) {
	path, err := tool.Find()
	if err != nil {
		return nil, err
	}
	l := &Lab{}
	if l.Registry, err = registry.Start(packages...); err != nil {
		return nil, err
	}
	if l.Backend, err = httpbackend.Start(); err != nil {
		l.Registry.Close()
		return nil, err
	}
	if l.Rig, err = New(path, l.Registry); err != nil {
		l.StopServers()
		return nil, err
	}
	return l, nil
}

// StopServers is Close for a caller that wants to keep the rig's directory.
func (l *Lab) StopServers() {
	l.Backend.Close()
	l.Registry.Close()
}

// Close stops the servers and deletes the rig's directory.
func (l *Lab) Close() {
	l.StopServers()
	l.Rig.Close()
}

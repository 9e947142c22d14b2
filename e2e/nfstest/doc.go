// Package nfstest tries the library between two hosts that mount one NFS server,
// all three emulated. It runs only under make test-nfs and make soak-nfs.
package nfstest

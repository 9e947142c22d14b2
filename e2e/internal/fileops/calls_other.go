//go:build !amd64

package fileops

const architecture = 0

var systemCalls map[int32]systemCall

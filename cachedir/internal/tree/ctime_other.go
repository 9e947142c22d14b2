//go:build !unix

package tree

func changeTime(string) int64 { return 0 }

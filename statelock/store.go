package statelock

import "context"

// A Store is a bucket that every runner of a state can reach. List shows every Put that has returned.
//
// Names are slash-separated, of lower-case letters, digits, dots and dashes. Its methods are called
// from many goroutines. Module blobstore has one for S3, GCS and Azure.
type Store interface {
	// Put creates or replaces an object, so that a reader sees the old content or the new.
	Put(ctx context.Context, name string, data []byte) error
	// Get fails for a missing name with an error that matches fs.ErrNotExist.
	Get(ctx context.Context, name string) ([]byte, error)
	// List returns the whole names that begin with prefix, at any depth and in any order.
	List(ctx context.Context, prefix string) ([]string, error)
	// Delete returns nil for a missing name, or an error that matches fs.ErrNotExist.
	Delete(ctx context.Context, name string) error
}

//go:build !unix

package modules

import "errors"

func installStandIn(string) (func(), error) { return nil, errors.ErrUnsupported }
func makePipe(string) error                 { return errors.ErrUnsupported }

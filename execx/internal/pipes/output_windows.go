package pipes

import "os"

// readBuffered is never reached, since pipes have no deadlines here.
func readBuffered(*os.File) (data []byte, held bool) { return nil, true }

package registry

import (
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"
)

// SetBandwidth limits all downloads together to that many bytes a second; 0
// lifts the limit.
func (r *Registry) SetBandwidth(bytesPerSecond int64) {
	r.link.mu.Lock()
	defer r.link.mu.Unlock()
	r.link.bytesPerSecond = bytesPerSecond
}

func (r *Registry) serveArchive(w http.ResponseWriter, req *http.Request) {
	found, fault := r.admit(w, req, Download)
	if found == nil {
		return
	}
	archive := found[0].archives[req.PathValue("platform")]
	file, err := os.Open(archive.Path)
	if err != nil {
		http.NotFound(w, req)
		return
	}
	defer file.Close()
	w.Header().Set("Content-Length", strconv.FormatInt(archive.Size, 10))
	if req.Method == http.MethodHead {
		return
	}
	r.mu.Lock()
	r.downloads[found[0].String()]++
	r.mu.Unlock()

	if r.link.send(w, file, archive.Size/2) && http.NewResponseController(w).Flush() == nil {
		r.interrupt(req, fault)
		r.link.send(w, file, archive.Size-archive.Size/2)
	}
}

// A link hands out consecutive stretches of time to the chunks of all downloads.
type link struct {
	mu             sync.Mutex
	bytesPerSecond int64
	freeAt         time.Time
}

const (
	chunkSize = 256 << 10

	// burst is the idle time that a sender may make up for, so that late
	// wake-ups on a busy machine do not slow the link.
	burst = 20 * time.Millisecond
)

// send reports whether the client took all n bytes.
func (l *link) send(w io.Writer, r io.Reader, n int64) bool {
	for ; n > 0; n -= chunkSize {
		chunk := min(n, chunkSize)
		time.Sleep(l.reserve(chunk))
		if _, err := io.CopyN(w, r, chunk); err != nil {
			return false
		}
	}
	return true
}

func (l *link) reserve(bytes int64) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bytesPerSecond == 0 {
		return 0
	}
	if earliest := time.Now().Add(-burst); l.freeAt.Before(earliest) {
		l.freeAt = earliest
	}
	l.freeAt = l.freeAt.Add(time.Duration(bytes * int64(time.Second) / l.bytesPerSecond))
	return time.Until(l.freeAt)
}

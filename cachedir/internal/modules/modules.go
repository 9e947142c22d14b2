// Package modules makes the git clones of a terraform init draw on mirrors.
//
// A module's source is known only when the tool clones it: a registry names it,
// or a module that has just arrived. So the tool gets a stand-in for git on its
// PATH, the script git.sh, which tells this process of each clone through a
// pair of named pipes. The script runs the clone itself, with the tool's
// environment and terminal, and no credential has to be passed or kept.
package modules

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/internal/moduledir"
)

// A Report says what became of an init's clones. Each is named by its source's
// host and path, as often as it was cloned.
type Report struct {
	Reused, Downloaded []string
	Waited             time.Duration
	Clones             []gitmirror.Result // those that git has finished
}

// A Server answers the stand-in of one init.
type Server struct {
	store gitmirror.Store
	dir   string
	path  string // the tool's PATH without the stand-in
	git   gitmirror.Git

	cancel  context.CancelFunc
	serving sync.WaitGroup
	remove  func()
	report  Report
}

// Serve puts the stand-in into dir, which it creates and the caller removes
// after [Server.Close]. env is the tool's environment. The error matches
// [errors.ErrUnsupported] where there is no git, or no way to stand in for it.
func Serve(ctx context.Context, store gitmirror.Store, dir string, env []string) (*Server, error) {
	s := &Server{store: store, dir: dir, path: cmdutil.Getenv(env, "PATH")}
	if s.git = moduledir.LocalGit(env); s.git == nil || strings.ContainsRune(dir, os.PathListSeparator) {
		return nil, errors.ErrUnsupported
	}
	var err error
	if s.remove, err = installStandIn(dir); err != nil {
		return nil, err
	}
	first, err := openLine(dir)
	if err != nil {
		s.remove()
		return nil, err
	}
	ctx, s.cancel = context.WithCancel(ctx)
	s.serving.Go(func() { s.serve(ctx, first) })
	return s, nil
}

// Path returns the tool's PATH, with the stand-in first.
func (s *Server) Path() string { return s.dir + string(os.PathListSeparator) + s.path }

// Close ends the service. A stand-in that is still running clones by itself.
func (s *Server) Close() Report {
	s.cancel()
	s.serving.Wait()
	s.remove()
	return s.report
}

func (s *Server) serve(ctx context.Context, current *line) {
	for current != nil {
		stop := context.AfterFunc(ctx, current.close)
		last, err := s.answer(ctx, current)
		stop()
		var next *line
		if ctx.Err() == nil && (err == nil || last != "") {
			// Before the last reply, upon which the tool may start its next clone.
			if next, err = openLine(s.dir); err == nil {
				_ = current.reply(last, "") // the stand-in may have been killed
			}
		}
		if err != nil && ctx.Err() == nil {
			s.store.Log.WarnContext(ctx, "the init's other modules are cloned without the cache", "error", err)
		}
		current.close()
		current = next
	}
}

// answer sees one clone through, and returns the step that ends the stand-in.
func (s *Server) answer(ctx context.Context, l *line) (last step, err error) {
	dir, args, err := l.awaitRequest()
	if err != nil {
		return "", err
	}
	clone, understood := parseClone(args)
	if !filepath.IsAbs(clone.Dir) {
		clone.Dir = dir + string(os.PathSeparator) + clone.Dir
	}
	if _, err := os.Lstat(clone.Dir); !understood || !errors.Is(err, os.ErrNotExist) {
		return stepPlain, nil
	}
	clone.Git, clone.Run = s.git, l.runClone
	result, err := s.store.Clone(ctx, clone)
	s.report.Waited += result.Waited
	if err == nil {
		s.report.Clones = append(s.report.Clones, result)
	}
	switch {
	case err != nil: // the tool reports it
	case result.Reused:
		s.store.Log.InfoContext(ctx, "reused module", "module", result.Name)
		s.report.Reused = append(s.report.Reused, result.Name)
	default:
		s.store.Log.InfoContext(ctx, "downloaded module", "module", result.Name)
		s.report.Downloaded = append(s.report.Downloaded, result.Name)
	}
	return stepExit, nil
}

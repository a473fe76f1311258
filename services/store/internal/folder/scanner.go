package folder

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

var errEmpty = errors.New("the file is empty; to remove its objects, delete it or leave a comment in it")

// scanner follows the files under a root. It belongs to one goroutine.
type scanner struct {
	root   string
	timing Timing
	files  map[string]*file
	// starting is set until no file is awaited. Until then a new file is awaited too, as it may be a renamed one.
	starting bool
}

// file is what is known of one path.
type file struct {
	objects []*object
	err     error
	// awaited marks a file that was there at start-up, and may hold a policy that has not been read since.
	awaited bool
	// read is the file as it was when last parsed, or nil.
	read fs.FileInfo
	// seen is the file as it has been since seenAt, or nil if it has been missing since then.
	seen   fs.FileInfo
	seenAt time.Time
}

// held reports whether the file may define objects that the store does not know.
func (f *file) held() bool { return f.err != nil || f.read == nil }

type outcome struct {
	changed bool
	// unsettled asks for another scan soon.
	unsettled bool
}

func (s *scanner) scan(now time.Time) (outcome, error) {
	var result outcome
	paths, err := manifest.PolicyFiles(s.root)
	if err != nil {
		// The grace for missing files starts again when the folder is back.
		for _, f := range s.files {
			if f.seen == nil {
				f.seenAt = now
			}
		}
		return result, err
	}
	for _, path := range paths {
		if s.files[path] == nil {
			s.files[path] = &file{seenAt: now, awaited: s.starting}
		}
		s.visit(path, now, &result)
	}
	// Removals wait for files that are still being written, since an object may be moving to one of them.
	writing := result.unsettled
	for path, f := range s.files {
		if _, listed := slices.BinarySearch(paths, path); listed {
			continue
		}
		f.observe(nil, now)
		if gone := now.Sub(f.seenAt); gone < s.timing.Grace || writing && gone < 4*s.timing.Grace {
			result.unsettled = true
			continue
		}
		delete(s.files, path)
		result.changed = true
	}
	s.starting = s.starting && s.awaitsFile()
	return result, nil
}

func (s *scanner) awaitsFile() bool {
	for _, f := range s.files {
		if f.awaited {
			return true
		}
	}
	return false
}

func (f *file) observe(info fs.FileInfo, now time.Time) {
	if !same(f.seen, info) {
		f.seen, f.seenAt = info, now
	}
}

func same(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

func (s *scanner) visit(path string, now time.Time, result *outcome) {
	f := s.files[path]
	info, err := os.Stat(path)
	f.observe(info, now)
	switch {
	case err != nil && now.Sub(f.seenAt) < s.timing.Grace: // The kubelet removes a link after its target.
		result.unsettled = true
	case err != nil:
		f.update(nil, nil, &manifest.Error{File: path, Err: errors.Unwrap(err)}, result)
	case same(f.read, info):
	case now.Sub(f.seenAt) < s.timing.Settle && now.Sub(info.ModTime()) < s.timing.Settle:
		result.unsettled = true
	case info.Size() == 0:
		f.update(info, nil, &manifest.Error{File: path, Err: errEmpty}, result)
	default:
		f.load(path, info, result)
	}
}

func (f *file) load(path string, info fs.FileInfo, result *outcome) {
	documents, err := manifest.Read(path)
	if after, _ := os.Stat(path); !same(info, after) {
		result.unsettled = true // It changed while it was being read.
		return
	}
	if located, ok := errors.AsType[*manifest.Error](err); ok && located.Line == 0 && len(documents) == 0 {
		info = nil // It could not be read, which may pass with no change to the file.
	}
	var objects []*object
	lacksPolicy := err != nil
	for _, document := range slices.DeleteFunc(documents, isForAnotherTool) {
		o, objectErr := newObject(document)
		if objectErr == nil {
			objects = append(objects, o)
			continue
		}
		if err == nil || !lacksPolicy && mayBePolicy(document) {
			err = objectErr
		}
		lacksPolicy = lacksPolicy || mayBePolicy(document)
	}
	f.awaited = f.awaited && lacksPolicy
	f.update(info, objects, err, result)
}

// update takes a file's new content. A broken file keeps all its previous objects, and adds only sound new ones.
func (f *file) update(info fs.FileInfo, objects []*object, err error, result *outcome) {
	if info == nil && f.read == nil && f.err != nil && f.err.Error() == err.Error() {
		return
	}
	if err != nil {
		previous := map[identity]bool{}
		for _, o := range f.objects {
			previous[o.identity()] = true
		}
		objects = slices.Concat(f.objects, slices.DeleteFunc(objects, func(o *object) bool { return previous[o.identity()] }))
	}
	f.read, f.objects, f.err = info, objects, err
	result.changed = true
}

// folders returns where changes are to be expected.
func (s *scanner) folders() []string {
	root := filepath.Clean(s.root)
	folders := map[string]bool{root: true}
	for path := range s.files {
		for dir := filepath.Dir(path); !folders[dir]; dir = filepath.Dir(dir) {
			folders[dir] = true
			if path == s.root {
				break
			}
		}
	}
	return slices.Collect(maps.Keys(folders))
}

package manifest

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Read parses the file at path, which may also be a pipe. Every error is an *Error.
func Read(path string) ([]Document, error) {
	data, err := readLimited(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // Error names the file already
		}
		return nil, &Error{File: path, Err: err}
	}
	if strings.HasSuffix(path, RegoExtension) {
		return wrapRego(path, data)
	}
	return Parse(path, data)
}

func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileBytes {
		return nil, errTooLarge
	}
	buffer := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = buffer.ReadFrom(io.LimitReader(file, maxFileBytes+1))
	return buffer.Bytes(), err
}

// Files returns root if it is not a folder, and otherwise the .yaml, .yml and .json files under
// it, sorted. Below root it leaves out names that start with a dot, which covers editors' lock
// files and the ..data entries of a mounted ConfigMap. It follows symbolic links and enters each
// folder once. A dangling link is listed, so that reading it reports the problem.
func Files(root string) ([]string, error) { return listFiles(root, hasManifestExtension) }

// PolicyFiles is Files with the .rego files too, apart from OPA's tests.
func PolicyFiles(root string) ([]string, error) {
	return listFiles(root, func(name string) bool {
		return hasManifestExtension(name) || strings.HasSuffix(name, RegoExtension) && !strings.HasSuffix(name, "_test"+RegoExtension)
	})
}

func listFiles(root string, wanted func(name string) bool) ([]string, error) {
	info, err := os.Stat(root)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{root}, nil
	}
	w := walker{wanted: wanted, entered: map[string]bool{}, linked: []string{root}}
	// Linked folders are entered last, so that a file is listed by its direct path if it has one.
	for len(w.linked) > 0 {
		dir := w.linked[0]
		w.linked = w.linked[1:]
		if err := w.follow(dir); err != nil {
			return nil, err
		}
	}
	slices.Sort(w.files)
	return w.files, nil
}

type walker struct {
	wanted  func(name string) bool
	entered map[string]bool // by real path
	linked  []string
	files   []string
}

func (w *walker) follow(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	realDir, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return err
	}
	return w.enter(dir, realDir)
}

func (w *walker) enter(dir, realDir string) error {
	if w.entered[realDir] {
		return nil
	}
	w.entered[realDir] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if strings.HasPrefix(name, ".") {
			continue
		}
		switch mode := targetType(path, entry); {
		case entry.IsDir():
			if err := w.enter(path, filepath.Join(realDir, name)); err != nil {
				return err
			}
		case mode.IsDir():
			w.linked = append(w.linked, path)
		case mode.IsRegular() && w.wanted(name):
			w.files = append(w.files, path)
		}
	}
	return nil
}

// targetType looks through a symbolic link. A dangling one counts as a regular file.
func targetType(path string, entry fs.DirEntry) fs.FileMode {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.Type()
	}
	if info, err := os.Stat(path); err == nil {
		return info.Mode().Type()
	}
	return 0
}

func hasManifestExtension(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

package up

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// serviceState is a service's entry in up.json.
type serviceState struct {
	Pid    int    `json:"pid"`
	URL    string `json:"url"`
	OpsURL string `json:"opsUrl"`
	Ready  bool   `json:"ready"` // false from a death until the new process is ready
}

type upFile struct {
	Services map[string]serviceState `json:"services"`
	CAFile   string                  `json:"caFile"`
	API      *API                    `json:"api,omitempty"`
}

// stateDir is --state-dir or, without it, a temporary folder.
type stateDir struct {
	path      string
	keys      string // a private folder inside path
	temporary bool
	lock      *os.File
	api       *API // nil without admission

	mu        sync.Mutex // guards the fields below, and up.json
	services  map[string]serviceState
	published bool
}

func openStateDir(path string) (_ *stateDir, err error) {
	d := &stateDir{temporary: path == "", services: map[string]serviceState{}}
	if d.temporary {
		if path, err = os.MkdirTemp("", "plimsoll-up-"); err != nil {
			return nil, err
		}
	}
	if d.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, err
	}
	if d.lock, err = os.OpenFile(filepath.Join(d.path, "up.lock"), os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, err
	}
	if err := lockExclusively(d.lock); err != nil {
		return nil, errors.Join(fmt.Errorf("another `plimsoll up` is using %s: %w", d.path, err), d.lock.Close())
	}
	// Remove what a killed run left behind, or its up.json would say that this run is ready.
	d.keys = filepath.Join(d.path, "up.keys")
	if err := errors.Join(d.unpublish(), os.RemoveAll(d.keys)); err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

func (d *stateDir) file() string                      { return filepath.Join(d.path, "up.json") }
func (d *stateDir) caFile() string                    { return filepath.Join(d.path, "ca.crt") }
func (d *stateDir) identityDir(service string) string { return filepath.Join(d.keys, service) }

func (d *stateDir) logFile(service string) string {
	if d.temporary {
		return ""
	}
	return filepath.Join(d.path, service+".log")
}

// set records a service's state, and keeps up.json current once it is published.
func (d *stateDir) set(service string, state serviceState) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.services[service] = state
	if !d.published {
		return nil
	}
	return d.write()
}

func (d *stateDir) publish() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.published = true
	return d.write()
}

func (d *stateDir) unpublish() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.published = false
	if err := os.Remove(d.file()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// write renames, so that a reader never sees half a file.
func (d *stateDir) write() error {
	data, err := json.MarshalIndent(upFile{d.services, d.caFile(), d.api}, "", "  ")
	if err != nil {
		return err
	}
	next := d.file() + ".next"
	if err := os.WriteFile(next, append(data, '\n'), 0o600); err != nil {
		return err
	}
	return os.Rename(next, d.file())
}

// close removes the keys and keeps the logs.
func (d *stateDir) close() error {
	err := errors.Join(os.RemoveAll(d.keys), d.lock.Close())
	if d.temporary {
		return errors.Join(err, os.RemoveAll(d.path))
	}
	return err
}

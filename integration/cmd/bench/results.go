package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const resultsFile = "results.json"

// results is a whole run, as it is saved.
type results struct {
	Machine string    `json:"machine"`
	Sizes   []figures `json:"sizes"` // the smallest first
	Failure string    `json:"failure,omitempty"`
	// PeerFailure ended a run after all of Plimsoll's workloads, so what was measured stands.
	PeerFailure string `json:"peerFailure,omitempty"`
}

// figures is what was measured beside one size of the crowd.
type figures struct {
	Pods    int      `json:"pods"`
	Peaks   []peak   `json:"peaks"`
	Rows    []row    `json:"reviews,omitempty"`
	Scans   []scan   `json:"scans,omitempty"`
	Targets []target `json:"targets,omitempty"`

	Creations *creations `json:"creations,omitempty"`
}

type peak struct {
	Name string  `json:"name"`
	MiB  float64 `json:"mib"`
}

// row is one server under one load of reviews.
type row struct {
	Workload string `json:"workload"`
	Server   string `json:"server"`
	Clients  int    `json:"clients"`
	Denied   bool   `json:"denied,omitempty"`
	measurement
}

type measurement struct {
	CPU       time.Duration `json:"cpuNanos"` // the server's, per request
	P50       time.Duration `json:"p50Nanos"`
	P99       time.Duration `json:"p99Nanos"`
	PerSecond float64       `json:"perSecond"`
}

type scan struct {
	Server string        `json:"server"`
	Pods   int           `json:"pods"`     // fewer than there are, if it was cut short
	CPU    time.Duration `json:"cpuNanos"` // per Pod
}

type target struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	Bound string  `json:"bound"`
	Met   bool    `json:"met"`
}

func services() []string {
	return []string{"store", "admission", "cleanup", "cert-injector", "decryption", "background"}
}

// highest is a program's highest peak under ordinary load, or 0 if it has not run.
func (f *figures) highest(program string) (mib float64) {
	for _, p := range f.Peaks {
		if strings.HasSuffix(p.Name, ": "+program+" peak") {
			mib = max(mib, p.MiB)
		}
	}
	return mib
}

// sum adds up the programs' highest peaks. It is 0 unless all of them have run.
func (f *figures) sum(programs ...string) (mib float64) {
	for _, program := range programs {
		if f.highest(program) == 0 {
			return 0
		}
		mib += f.highest(program)
	}
	return mib
}

func (r *results) save(dir string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, resultsFile), append(data, '\n'), 0o600)
}

func loadResults(dir string) (*results, error) {
	path := filepath.Join(dir, resultsFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var r results
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(r.Sizes) == 0 {
		return nil, fmt.Errorf("%s holds no results", path)
	}
	return &r, nil
}

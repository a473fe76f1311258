package app

import (
	"os"
	"runtime/debug"
)

const (
	gcPercent = 40
	// A heap of manyPolicies grows by less between collections, since scans fill it no faster than a small one.
	manyPolicies          = 5000
	manyPoliciesGCPercent = 20
)

// paceGC sets the garbage collector's target, unless GOGC is set.
func paceGC(policies int) {
	switch {
	case os.Getenv("GOGC") != "":
	case policies >= manyPolicies:
		debug.SetGCPercent(manyPoliciesGCPercent)
	default:
		debug.SetGCPercent(gcPercent)
	}
}

package eval

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// MaxSlips bounds what is reported of one document.
const MaxSlips = 50

// Draft is a document that someone is writing, and what is found in it. A slip is a mistake that compiles. It is
// kept apart from compilation, because a stored policy that has one must go on running.
type Draft struct {
	Source
	// ScopeOf is AnyScope for a kind that is not known, or that could be of either scope.
	ScopeOf func(kind policy.Target) policy.Scope

	Slips    field.ErrorList
	Warnings []string
}

// Refuse records a slip.
func (d *Draft) Refuse(path *field.Path, format string, args ...any) {
	if len(d.Slips) < MaxSlips {
		d.Slips = append(d.Slips, field.Forbidden(path, fmt.Sprintf(format, args...)))
	}
}

// Warn records something that is accepted.
func (d *Draft) Warn(format string, args ...any) {
	if len(d.Warnings) == MaxSlips {
		return
	}
	if warning := fmt.Sprintf(format, args...); !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

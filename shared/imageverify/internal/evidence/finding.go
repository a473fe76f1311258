// Package evidence weighs an image's signatures and attestations together, whatever their format.
//
// Each is examined by itself, so that a bad or foreign one cannot hide a good one. One accepted signature settles the question.
// Statements must all meet a policy's conditions, so there the answer stands only if nothing that might be one was left unread.
package evidence

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/registry"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// MaxStatementBytes is for all the statements of one answer.
	MaxStatementBytes = 10 << 20
	concurrency       = 4
	maxCauses         = 4
	maxCauseBytes     = 400
)

// Finding is what examining some evidence gave. The zero value is that there was none.
type Finding struct {
	Accepted   bool
	Statements []json.RawMessage
	// Until, if set, is when something that was accepted expires.
	Until time.Time

	// causes say why evidence was refused.
	causes []string
	// unread says why some can never be examined, and err why some could not be this time.
	unread string
	err    error
}

// Refused is the finding for evidence that is not valid, or not the attestor's.
func Refused(cause error) Finding { return Finding{causes: []string{describe(cause)}} }

// Unread is the finding for evidence that is past a limit.
func Unread(cause error) Finding { return Finding{unread: describe(cause)} }

// Undecided is the finding when something that is needed did not answer.
func Undecided(err error) Finding { return Finding{err: err} }

// Unfetched is the finding for an error of the registry, about what is named.
func Unfetched(what string, err error) Finding {
	err = fmt.Errorf("%s: %w", what, err)
	switch {
	case errors.Is(err, registry.ErrTooLarge):
		return Unread(err)
	case errors.Is(err, registry.ErrDamaged):
		return Refused(err)
	}
	return Undecided(err)
}

func describe(cause error) string {
	return truncate.Bytes(strings.Join(strings.Fields(strings.ToValidUTF8(cause.Error(), "?")), " "), maxCauseBytes)
}

// Add merges a later finding.
func (f *Finding) Add(next Finding) {
	f.Accepted = f.Accepted || next.Accepted
	f.Statements = append(f.Statements, next.Statements...)
	f.ExpireBy(next.Until)
	for _, cause := range next.causes {
		if len(f.causes) < maxCauses && !slices.Contains(f.causes, cause) {
			f.causes = append(f.causes, cause)
		}
	}
	f.unread, f.err = cmp.Or(f.unread, next.unread), cmp.Or(f.err, next.err)
}

// ExpireBy brings Until forward to a time, unless that is zero.
func (f *Finding) ExpireBy(until time.Time) {
	if !until.IsZero() && (f.Until.IsZero() || until.Before(f.Until)) {
		f.Until = until
	}
}

// IsComplete reports whether nothing was past a limit.
func (f *Finding) IsComplete() bool { return f.unread == "" }

// Bytes is the size of the statements.
func (f *Finding) Bytes() (bytes int64) {
	for _, statement := range f.Statements {
		bytes += int64(len(statement))
	}
	return bytes
}

// Each examines a few items at a time, and merges the findings in their order. Unless all are needed, it stops at one that is accepted.
func Each[T any](ctx context.Context, items []T, all bool, examine func(context.Context, T) Finding) (merged Finding) {
	working, stop := context.WithCancel(ctx)
	defer stop()
	findings := make([]Finding, len(items))
	var bytes atomic.Int64
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, item := range items {
		if err := working.Err(); err != nil {
			findings[i] = Undecided(fmt.Errorf("%d of %d signatures or referrers are left to examine: %w", len(items)-i, len(items), err))
			break
		}
		group.Go(func() error {
			// A parser's defect is one more way for evidence to be invalid.
			defer func() {
				if defect := recover(); defect != nil {
					findings[i] = Refused(fmt.Errorf("it cannot be parsed: %v", defect))
				}
			}()
			findings[i] = examine(working, item)
			if findings[i].Accepted && !all || bytes.Add(findings[i].Bytes()) > MaxStatementBytes {
				stop()
			}
			return nil
		})
	}
	_ = group.Wait()
	if bytes.Load() > MaxStatementBytes {
		return tooManyStatements()
	}
	for _, finding := range findings {
		merged.Add(finding)
	}
	return merged
}

func tooManyStatements() Finding {
	return Unread(fmt.Errorf("the statements are over the limit of %d bytes", MaxStatementBytes))
}

// Conclude gives the reason for refusing an image, or none if it is verified. An attestation type asks about statements.
func (f *Finding) Conclude(image, attestation string) (reason string, err error) {
	if f.Bytes() > MaxStatementBytes {
		*f = tooManyStatements()
	}
	what := "signatures"
	if attestation != "" {
		what = fmt.Sprintf("attestations of the type %.200q", attestation)
	}
	switch {
	case attestation == "" && f.Accepted:
		return "", nil
	case attestation != "" && f.unread != "":
		return fmt.Sprintf("cannot read all %s for %s: %s", what, image, f.unread), nil
	case f.err != nil:
		return "", f.err
	case f.Accepted:
		return "", nil
	case f.unread != "":
		f.causes = append(f.causes, f.unread)
	case len(f.causes) == 0:
		return fmt.Sprintf("no %s found for %s", what, image), nil
	}
	return fmt.Sprintf("no matching %s for %s: %s", what, image, strings.Join(f.causes, "; ")), nil
}

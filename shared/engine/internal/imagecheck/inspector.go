package imagecheck

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/distribution/reference"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

// MaxParallel bounds the images of one rule that are asked about at once.
const MaxParallel = 8

// Inspector asks the questions of one evaluation of a rule. It resolves each tag once, with the first question about
// it, and names that digest in all the others.
type Inspector struct {
	run *eval.Run
	// deadline leaves a tenth of the time for the rule's conditions, and for the policies after it. It may be zero.
	deadline time.Time
	digests  map[string]string

	// turn is held by the one goroutine of Each that is not waiting for an answer. It guards the run, and all the rest.
	turn sync.Mutex
	// group is set while Each runs calls side by side.
	group *waiting.Group
}

// NewInspector starts an evaluation.
func NewInspector(run *eval.Run) *Inspector {
	in := &Inspector{run: run, digests: map[string]string{}}
	if deadline, limited := run.Context.Deadline(); limited {
		in.deadline = deadline.Add(-time.Until(deadline) / 10)
	}
	return in
}

// Each calls check for the indexes below n, which must stand for different images. The calls take turns, and overlap
// only while they wait in Ask, so they may use the run.
func (in *Inspector) Each(n int, check func(i int)) {
	// An explanation lists its values in a fixed order.
	if n < 2 || in.run.Env.Explain {
		for i := range n {
			check(i)
		}
		return
	}
	var (
		workers sync.WaitGroup
		next    int
		defect  any
	)
	in.group = waiting.NewGroup()
	for range min(n, MaxParallel) {
		workers.Go(func() {
			in.turn.Lock()
			defer in.turn.Unlock()
			defer func() { defect = cmp.Or(recover(), defect) }()
			for next < n {
				next++
				check(next - 1)
			}
		})
	}
	workers.Wait()
	in.group = nil
	if defect != nil {
		// The engine turns it into an error of the rule.
		panic(defect)
	}
}

// Digest returns the image's digest, or is empty if no answer has given it yet.
func (in *Inspector) Digest(image Image) string {
	if image.Digest != "" {
		return image.Digest
	}
	return in.digests[image.Reference()]
}

// Resolve asks for the image's digest, unless it is known.
func (in *Inspector) Resolve(image Image, query policy.ImageQuery) (err error) {
	if in.Digest(image) == "" {
		_, err = in.Ask(image, query)
	}
	return err
}

// Ask sends a query about an image.
func (in *Inspector) Ask(image Image, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return in.AskUntil(time.Time{}, image, query)
}

// AskUntil is Ask with the deadline of a Try. Zero stands for the rule's.
func (in *Inspector) AskUntil(deadline time.Time, image Image, query policy.ImageQuery) (policy.ImageAnswer, error) {
	pinned, request := image, in.run.Request
	pinned.Digest = in.Digest(image)
	query.Reference = pinned.Reference()
	// A scan admits nothing.
	query.ReuseTag = request.Arrived.IsZero() && request.User.Username == ""
	query, err := in.run.PermitImageQuery(query)
	if err != nil {
		return policy.ImageAnswer{}, err
	}
	answer, err := in.send(cmp.Or(deadline, in.deadline), query)
	switch {
	case err != nil:
		return policy.ImageAnswer{}, err
	case answer.Digest == pinned.Digest && pinned.Digest != "":
	case answer.Digest == "" && query.Metadata:
		// The mocks of an offline run need no digest.
	case pinned.Digest != "" || answer.Digest == "" || reference.DigestRegexp.FindString(answer.Digest) != answer.Digest:
		return policy.ImageAnswer{}, fmt.Errorf("the answer for %s is about the digest %.200q", query.Reference, answer.Digest)
	default:
		in.digests[image.Reference()] = answer.Digest
	}
	return answer, nil
}

func (in *Inspector) send(deadline time.Time, query policy.ImageQuery) (policy.ImageAnswer, error) {
	asker, images := in.run.Asking(), in.run.Env.Images
	if !deadline.IsZero() {
		var cancel context.CancelFunc
		asker.Context, cancel = context.WithDeadline(asker.Context, deadline)
		defer cancel()
	}
	if in.group != nil {
		asker.Group, asker.Postponer = in.group, inTurn{in}
		in.turn.Unlock()
		defer in.turn.Lock()
	}
	return images.Inspect(asker, query)
}

// inTurn lets a lookup that has given up its turn postpone the rule.
type inTurn struct{ in *Inspector }

// Postpone implements waiting.Postponer.
func (t inTurn) Postpone() bool {
	t.in.turn.Lock()
	defer t.in.turn.Unlock()
	return t.in.run.Postpone()
}

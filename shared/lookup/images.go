package lookup

import (
	"context"
	"errors"
	"fmt"
	"time"

	imageref "github.com/distribution/reference"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/waiting"
)

const (
	// Images often take seconds, and the verifier has limits of its own.
	concurrentImages = 128
	// imageGlance is enough for the verifier to answer from its cache, or to start a fetch for the retry.
	imageGlance = 250 * time.Millisecond
)

// Images is the part of imageclient.Client that Sources need.
type Images interface {
	policy.Images
	// Recent returns an answer that needs no call.
	Recent(query policy.ImageQuery) (policy.ImageAnswer, bool)
	// Check says why Inspect would fail now, without waiting.
	Check() error
}

// gatedImages puts a gate before the questions that leave the process.
type gatedImages struct {
	images Images
	gate   *waiting.Gate
}

func gateImages(images Images, reads *readCounts) policy.Images {
	if images == nil {
		return nil
	}
	return gatedImages{images, waiting.NewGate(waiting.GateConfig{
		Calls: concurrentImages, QueueTimeout: liveTimeout, Patience: liveTimeout / 2, Glance: imageGlance, Skipped: reads.skipped,
	})}
}

// Inspect implements policy.Images.
func (g gatedImages) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	answer, found := g.images.Recent(query)
	if found {
		return answer, nil
	}
	err := g.gate.Do(ctx, registryOf(query.Reference), query.Reference, func(ctx context.Context) (err error) {
		answer, err = g.images.Inspect(ctx, query)
		return err
	})
	if errors.Is(err, policy.ErrImageVerifierDown) || errors.Is(err, policy.ErrRegistryDown) || errors.Is(err, context.DeadlineExceeded) {
		waiting.RetryInScan(ctx)
	}
	return answer, err
}

func registryOf(reference string) string {
	if named, err := imageref.ParseNormalizedNamed(reference); err == nil {
		return fmt.Sprintf("the registry %.300q", imageref.Domain(named))
	}
	return "the registry"
}

// Package imageclient asks the image verifier, for the services that run policies.
//
// It connects on first use, so a cluster without image policies pays nothing for it. A call blocks until the verifier
// answers or its context ends. A Client is safe for concurrent use, and its answers must not be modified.
package imageclient

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/imageclient/internal/briefcache"
	"github.com/plimsoll-io/plimsoll/shared/imagewire"
	"github.com/plimsoll-io/plimsoll/shared/memlimit"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

const (
	// cacheLifetime adds to the time for which a withdrawn key or signature still counts.
	cacheLifetime = 10 * time.Second
	cacheBytes    = 1 << 20
	// smallAnswerBytes is the room that every call has. A larger answer waits for its own, so that many calls at once
	// cannot take the memory that other policies need.
	smallAnswerBytes = 64 << 10
)

var errNotConfigured = fmt.Errorf("%w: enable that service, or set --image-verifier-addr", policy.ErrNoImageVerifier)

// Flags say where the verifier is.
type Flags struct {
	// Addr is empty if there is none.
	Addr string
}

// Register adds --image-verifier-addr to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Addr, "image-verifier-addr", "", "`host:port` of the image verifier, for policies that verify images or read their metadata")
}

// Client implements policy.Images.
type Client struct {
	verifier *connection // nil if none is configured
	recent   *briefcache.Cache[[sha256.Size]byte, policy.ImageAnswer]
	large    *semaphore.Weighted

	cached, asked, unreachable prometheus.Counter
}

// New returns a client, which the caller closes. It makes no request, and needs an identity only if there is a verifier.
func New(flags Flags, identity func() (*pki.Identity, error), metrics prometheus.Registerer) (*Client, error) {
	queries := promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "plimsoll_image_queries_total", Help: "Questions that policies have asked about images.",
	}, []string{"outcome"})
	c := &Client{
		recent: briefcache.New[[sha256.Size]byte, policy.ImageAnswer](cacheLifetime, cacheBytes),
		large:  semaphore.NewWeighted(imagewire.MaxAnswerBytes),
		cached: queries.WithLabelValues("cached"), asked: queries.WithLabelValues("asked"), unreachable: queries.WithLabelValues("unreachable"),
	}
	if flags.Addr == "" {
		return c, nil
	}
	id, err := identity()
	if err != nil {
		return nil, err
	}
	if c.verifier, err = dial(flags.Addr, id.ClientConfig("image-verifier")); err != nil {
		return nil, fmt.Errorf("--image-verifier-addr: %w", err)
	}
	return c, nil
}

// Close ends the calls in flight.
func (c *Client) Close() error {
	if c.verifier == nil {
		return nil
	}
	return c.verifier.close()
}

// Check says why calls would fail now, without waiting.
func (c *Client) Check() error {
	if c.verifier == nil {
		return errNotConfigured
	}
	return c.verifier.check()
}

// Probe is Check for a person, who can wait until a first connection is made or has failed.
func (c *Client) Probe(ctx context.Context) error {
	if c.verifier == nil {
		return errNotConfigured
	}
	return c.verifier.probe(ctx)
}

// keyOf covers the whole query, so no policy gets what another's keys, credentials or rights have earned.
func keyOf(message *imagev1.Query) ([sha256.Size]byte, error) {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err == nil && len(encoded) > imagewire.MaxQueryBytes {
		err = fmt.Errorf("the keys, certificates and names for it are over the limit of %d bytes", imagewire.MaxQueryBytes)
	}
	return sha256.Sum256(encoded), err
}

// Recent returns what Inspect would, if that takes no call.
func (c *Client) Recent(query policy.ImageQuery) (policy.ImageAnswer, bool) {
	key, err := keyOf(imagewire.EncodeQuery(query))
	if err != nil {
		return policy.ImageAnswer{}, false
	}
	return c.remembered(key)
}

func (c *Client) remembered(key [sha256.Size]byte) (policy.ImageAnswer, bool) {
	answer, found := c.recent.Get(key)
	if found {
		c.cached.Inc()
	}
	return answer, found
}

// Inspect implements policy.Images.
func (c *Client) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	message := imagewire.EncodeQuery(query)
	key, err := keyOf(message)
	if err != nil {
		return policy.ImageAnswer{}, about(query, err)
	}
	if answer, found := c.remembered(key); found {
		return answer, nil
	}

	response, err := c.ask(ctx, message)
	if errors.Is(err, policy.ErrNoImageVerifier) || errors.Is(err, policy.ErrImageVerifierDown) {
		c.unreachable.Inc()
	} else {
		c.asked.Inc()
	}
	switch {
	case err != nil:
		return policy.ImageAnswer{}, about(query, err)
	case response.GetFailure() != nil:
		return policy.ImageAnswer{}, imagewire.DecodeFailure(response.GetFailure())
	case response.GetAnswer() == nil:
		return policy.ImageAnswer{}, about(query, errors.New("the image verifier sent no answer"))
	}
	answer, size, err := decode(ctx, response.GetAnswer())
	if err != nil {
		return policy.ImageAnswer{}, about(query, err)
	}
	if lasts(query, answer) {
		c.recent.Add(key, answer, size)
	}
	return answer, nil
}

func about(query policy.ImageQuery, err error) error {
	return fmt.Errorf("image %.300q: %w", query.Reference, err)
}

// lasts reports whether an answer may be used again. A tag can move at any moment, and an image can yet be signed.
func lasts(query policy.ImageQuery, answer policy.ImageAnswer) bool {
	staysPut := query.ReuseTag || strings.HasSuffix(query.Reference, "@"+answer.Digest)
	return !query.NoCache && staysPut && (query.Attestor == nil || answer.Verified)
}

func (c *Client) ask(ctx context.Context, query *imagev1.Query) (*imagev1.InspectResponse, error) {
	if c.verifier == nil {
		return nil, errNotConfigured
	}
	request := &imagev1.InspectRequest{Query: query, RoomBytes: smallAnswerBytes, TraceParent: tracing.Parent(ctx)}
	response, err := c.verifier.inspect(ctx, request)
	for err == nil && response.GetNeedsBytes() > request.GetRoomBytes() {
		request.RoomBytes = response.GetNeedsBytes()
		response, err = c.askWithRoom(ctx, request)
	}
	return response, err
}

func (c *Client) askWithRoom(ctx context.Context, request *imagev1.InspectRequest) (response *imagev1.InspectResponse, err error) {
	size := request.GetRoomBytes()
	if err := c.large.Acquire(ctx, size); err != nil {
		return nil, fmt.Errorf("waiting behind other large answers: %w", err)
	}
	defer c.large.Release(size)
	// The frames, the message that they are joined into, and its decoded form.
	const copies = 3
	err = memlimit.For(ctx, copies*size, func() (err error) {
		response, err = c.verifier.inspect(ctx, request)
		return err
	})
	return response, err
}

// decode also returns about how much memory the answer holds.
func decode(ctx context.Context, message *imagev1.Answer) (answer policy.ImageAnswer, size int, err error) {
	metadata := memlimit.Decoded(message.GetMetadata())
	err = memlimit.For(ctx, metadata, func() (err error) {
		answer, err = imagewire.DecodeAnswer(message)
		return err
	})
	return answer, proto.Size(message) + int(metadata), err
}

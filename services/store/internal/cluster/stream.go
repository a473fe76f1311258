package cluster

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

// streamingListTimeout stops a server that sends new objects for ever, but no end bookmark.
const streamingListTimeout = 5 * time.Minute

var (
	errSilent        = errors.New("the API server's watch has gone silent")
	errNoEndBookmark = errors.New("the streaming list has no end bookmark")
)

// stream is one watch request.
type stream struct {
	collection
	reply   *reply
	cancel  context.CancelCauseFunc
	silence *time.Timer
	opened  time.Time
	// version is where to resume.
	version string
	raw     struct {
		Type   string         `json:"type"`
		Object jsontext.Value `json:"object"`
	}
}

// event's object is valid until the next one is read.
type event struct {
	kind       string
	object     feed.Object
	endsTheSet bool
}

// watch opens a watch after a resourceVersion.
func (c collection) watch(ctx context.Context, version string, patience time.Duration) (*stream, error) {
	s, err := c.open(ctx, url.Values{"resourceVersion": {version}}, patience)
	if err == nil {
		s.version = version
	}
	return s, err
}

// streamList fills from a watch that starts with the whole set, and returns it still open.
func (c collection) streamList(ctx context.Context, fill *feed.Fill, patience time.Duration) (*stream, error) {
	s, err := c.open(ctx, url.Values{"sendInitialEvents": {"true"}, "resourceVersionMatch": {"NotOlderThan"}}, patience)
	if err != nil {
		return nil, err
	}
	for err == nil {
		var e event
		e, err = s.next(patience)
		switch {
		case err != nil:
		case e.endsTheSet:
			return s, nil
		case e.kind != "ADDED" || time.Since(s.opened) > streamingListTimeout:
			err = errNoEndBookmark // The server has moved on to changes.
		default:
			err = fill.Put(&e.object)
		}
	}
	s.close()
	return nil, err
}

func (c collection) open(ctx context.Context, query url.Values, patience time.Duration) (*stream, error) {
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	ctx, cancel := context.WithCancelCause(ctx)
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()
	r, err := c.api.do(ctx, c.call(query, "PartialObjectMetadata"))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	return &stream{collection: c, reply: r, cancel: cancel, silence: silence, opened: time.Now()}, nil
}

func (s *stream) close() {
	s.cancel(nil)
	s.reply.close()
}

func (s *stream) next(patience time.Duration) (event, error) {
	s.silence.Reset(patience)
	s.raw.Type, s.raw.Object = "", s.raw.Object[:0]
	err := decode(s.reply, &s.raw)
	s.silence.Stop()
	if err != nil {
		return event{}, err
	}
	switch e := (event{kind: s.raw.Type}); e.kind {
	case "ADDED", "MODIFIED", "DELETED":
		var version string
		if e.object, version, err = s.identify(s.raw.Object); err == nil {
			s.version = version
		}
		return e, err
	case "BOOKMARK":
		return s.bookmark()
	case "ERROR":
		refusal := &statusError{}
		if json.Unmarshal(s.raw.Object, refusal, lenient()) == nil && refusal.Code != 0 {
			return e, refusal
		}
	}
	return event{}, errMalformed
}

func (s *stream) bookmark() (event, error) {
	var mark struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Annotations     map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	if json.Unmarshal(s.raw.Object, &mark, lenient()) != nil || mark.Metadata.ResourceVersion == "" {
		return event{}, errMalformed
	}
	s.version = mark.Metadata.ResourceVersion
	return event{kind: "BOOKMARK", endsTheSet: mark.Metadata.Annotations["k8s.io/initial-events-end"] == "true"}, nil
}

// pour applies events to a feed until the watch ends, and closes it.
func (s *stream) pour(f *feed.Feed, patience time.Duration) error {
	defer s.close()
	for {
		e, err := s.next(patience)
		switch {
		case err != nil:
		case e.kind == "BOOKMARK":
			f.Advance(revisionOf(s.version))
		case e.kind == "DELETED":
			f.Delete(&e.object)
		default:
			err = f.Put(&e.object)
		}
		if err != nil {
			return err
		}
	}
}

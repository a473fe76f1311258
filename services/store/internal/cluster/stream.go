package cluster

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/services/store/internal/feed"
)

const (
	// streamingListTimeout stops a server that sends new objects for ever, but no end bookmark.
	streamingListTimeout = 5 * time.Minute
	// longestBulkSilence is when the API server ends a watch at the latest, by default.
	longestBulkSilence = time.Hour
	// busyGap is the time between events below which a watch keeps its buffers and its goroutine.
	busyGap         = 50 * time.Millisecond
	patienceRecheck = time.Minute
)

var (
	errSilent        = errors.New("the API server's watch has gone silent")
	errIdle          = errors.New("the watch has nothing to read yet")
	errNoEndBookmark = errors.New("the streaming list has no end bookmark")
)

// stream is one watch request.
type stream struct {
	collection
	reply     *reply
	cancel    context.CancelCauseFunc
	silence   *time.Timer
	opened    time.Time
	lastEvent time.Time
	isBusy    bool
	// patientFor is set while the watch waits for its first event.
	patientFor atomic.Pointer[feed.Feed]
	// version is where to resume.
	version string
	raw     struct {
		Type   string         `json:"type"`
		Object jsontext.Value `json:"object"`
	}
}

// event's object is valid until the next one is read.
type event struct {
	kind              string
	object            feed.Object
	endsInitialEvents bool
}

// watch opens a watch after a resourceVersion.
func (c collection) watch(ctx context.Context, version string, idleTimeout time.Duration) (*stream, error) {
	s, err := c.open(ctx, url.Values{"resourceVersion": {version}}, idleTimeout)
	if err == nil {
		s.version = version
	}
	return s, err
}

// streamList fills from a watch that starts with the whole set, and returns it still open.
func (c collection) streamList(ctx context.Context, fill *feed.Fill, idleTimeout time.Duration) (*stream, error) {
	s, err := c.open(ctx, url.Values{"sendInitialEvents": {"true"}, "resourceVersionMatch": {"NotOlderThan"}}, idleTimeout)
	if err != nil {
		return nil, err
	}
	for err == nil {
		var e event
		e, err = s.next(idleTimeout)
		switch {
		case err != nil:
		case e.endsInitialEvents:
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

func (c collection) open(ctx context.Context, query url.Values, idleTimeout time.Duration) (*stream, error) {
	query.Set("watch", "true")
	query.Set("allowWatchBookmarks", "true")
	ctx, cancel := context.WithCancelCause(ctx)
	s := &stream{collection: c, cancel: cancel}
	s.silence = time.AfterFunc(idleTimeout, s.endIfSilent)
	defer s.silence.Stop()
	r, err := c.api.do(ctx, c.call(query, "PartialObjectMetadata"))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	s.reply, s.opened = r, time.Now()
	return s, nil
}

func (s *stream) close() {
	s.silence.Stop()
	s.cancel(nil)
	s.reply.close()
}

func (s *stream) next(idleTimeout time.Duration) (event, error) {
	s.silence.Reset(idleTimeout)
	s.raw.Type, s.raw.Object = "", s.raw.Object[:0]
	err := decode(s.reply, &s.raw)
	s.silence.Stop()
	if err != nil {
		return event{}, err
	}
	switch e := (event{kind: s.raw.Type}); e.kind {
	case "ADDED", "MODIFIED", "DELETED":
		var version string
		e.object, version, err = s.identify(s.raw.Object)
		if err == nil {
			s.version = version
		}
		return e, err
	case "BOOKMARK":
		return s.bookmark()
	case "ERROR":
		statusErr := &statusError{}
		if err := json.Unmarshal(s.raw.Object, statusErr, lenient()); err == nil && statusErr.Code != 0 {
			return e, statusErr
		}
	}
	return event{}, errMalformed
}

func (s *stream) bookmark() (event, error) {
	var mark struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	}
	if err := json.Unmarshal(s.raw.Object, &mark, lenient()); err != nil || mark.Metadata.ResourceVersion == "" {
		return event{}, errMalformed
	}
	s.version = mark.Metadata.ResourceVersion
	return event{kind: "BOOKMARK", endsInitialEvents: mark.Metadata.Annotations[metav1.InitialEventsAnnotationKey] == "true"}, nil
}

// applyTo applies events to a feed until the watch ends, and closes it. Unless events come thick and fast, it frees
// its buffers and returns errIdle instead of waiting for the next, and is called again after await.
func (s *stream) applyTo(f *feed.Feed, idleTimeout time.Duration) error {
	for {
		switch {
		case s.reply.Decoder == nil:
			s.reply.Decoder = jsontext.NewDecoder(s.reply.body, lenient())
		case !s.isBusy && len(bytes.TrimSpace(s.reply.UnreadBuffer())) == 0:
			if s.lastEvent.IsZero() {
				s.patientFor.Store(f)
			}
			s.reply.Decoder, s.raw.Object = nil, nil
			s.silence.Reset(idleTimeout)
			return errIdle
		}
		s.patientFor.Store(nil)
		e, err := s.next(idleTimeout)
		now := time.Now()
		s.isBusy, s.lastEvent = now.Sub(s.lastEvent) < busyGap, now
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
			s.close()
			return err
		}
	}
}

// endIfSilent is called by the timer. The API server sends no bookmark until a resource's revision has moved, which for
// an idle kind can take ten minutes, and reopening thousands of bulk watches sooner would be a flood. So until their
// first event they may stay silent, and HTTP/2's pings find a dead connection.
func (s *stream) endIfSilent() {
	if f := s.patientFor.Load(); f != nil && f.Priority() != feed.Prompt && time.Since(s.opened) < longestBulkSilence {
		s.silence.Reset(patienceRecheck)
		return
	}
	s.cancel(errSilent)
}

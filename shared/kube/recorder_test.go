package kube

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"k8s.io/client-go/rest"
)

// eventServer stores Events in memory, so that tests can run on a fake clock.
type eventServer struct {
	hang   atomic.Bool
	writes atomic.Int32
	mu     sync.Mutex // guards events
	events map[string]eventObject
}

func (s *eventServer) RoundTrip(request *http.Request) (*http.Response, error) {
	if s.hang.Load() {
		<-request.Context().Done()
		return nil, request.Context().Err()
	}
	s.writes.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	reply := httptest.NewRecorder()
	event, found := s.events[path.Base(request.URL.Path)]
	if request.Method == http.MethodPatch && !found {
		reply.WriteHeader(http.StatusNotFound)
		return reply.Result(), nil
	}
	err := json.NewDecoder(request.Body).Decode(&event)
	s.events[event.Metadata.Name] = event
	return reply.Result(), err
}

// counts returns the count of each stored message.
func (s *eventServer) counts() map[string]int32 {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := map[string]int32{}
	for _, event := range s.events {
		counts[event.Message] += event.Count
	}
	return counts
}

func startRecorder(t *testing.T) (r *Recorder, s *eventServer, stop func()) {
	t.Helper()
	s = &eventServer{events: map[string]eventObject{}}
	client, err := New(&rest.Config{Host: "http://localhost", Transport: s, QPS: -1})
	if err != nil {
		t.Fatal(err)
	}
	r = NewRecorder(client, RecorderOptions{Log: slog.New(slog.DiscardHandler)})
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return r, s, stop
}

func about(name, message string) Event {
	return Event{Object: ObjectRef{Kind: "Pod", Namespace: "a", Name: name}, Reason: "Denied", Message: message}
}

func TestRepeatsRaiseACountOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s, _ := startRecorder(t)
		for range 1000 {
			r.Record(about("web", "no"))
			synctest.Wait()
		}
		time.Sleep(3 * repeatInterval)
		if counts := s.counts(); counts["no"] != 1000 || s.writes.Load() != 2 {
			t.Errorf("%d writes stored %v, want 2 writes and a count of 1000", s.writes.Load(), counts)
		}

		s.mu.Lock()
		clear(s.events)
		s.mu.Unlock()
		r.Record(about("web", "no"))
		time.Sleep(repeatInterval)
		if counts := s.counts(); counts["no"] != 1001 {
			t.Errorf("after the Event expired: %v", counts)
		}
	})
}

func TestANoisyObjectLeavesRoomForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, s, stop := startRecorder(t)
		for i := range 1000 {
			r.Record(about("noisy", strconv.Itoa(i)))
		}
		r.Record(about("quiet", "heard"))
		if s.counts()["heard"] != 1 {
			t.Error("the quiet object's Event was not written at once")
		}
		stop()
		if counts := s.counts(); len(counts) != maxSeriesPerSubject+2 || counts[combinedPrefix+"999"] != 1000-maxSeriesPerSubject {
			t.Errorf("stored %v", counts)
		}
	})
}

func TestAFloodIsRateLimitedAndThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 100
		r, s, _ := startRecorder(t)
		for i := range seconds * 100 {
			r.Record(about(strconv.Itoa(i), "no"))
			time.Sleep(time.Second / 100)
		}
		if writes := s.writes.Load(); writes < seconds || writes > seconds+eventWriteBurst {
			t.Errorf("%d writes in %d seconds", writes, seconds)
		}
		time.Sleep(2 * seriesIdleTime)
		if writes := s.writes.Load(); writes > seconds+eventWriteBurst+eventQueueLength+1 {
			t.Errorf("%d writes in all: the queue is not bounded", writes)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.series)+len(r.subjects) > 0 {
			t.Errorf("%d series and %d subjects are still held", len(r.series), len(r.subjects))
		}
	})
}

func TestShutdownDrains(t *testing.T) {
	for _, test := range []struct {
		hang   bool
		stored int32
		took   time.Duration
	}{{false, 100, 0}, {true, 0, eventDrainTime}} {
		synctest.Test(t, func(t *testing.T) {
			r, s, stop := startRecorder(t)
			s.hang.Store(test.hang)
			began := time.Now()
			for i := range 100 {
				r.Record(about(strconv.Itoa(i), "no"))
			}
			synctest.Wait()
			stop()
			if stored, took := s.counts()["no"], time.Since(began); stored != test.stored || took != test.took {
				t.Errorf("stored %d in %s, want %+v", stored, took, test)
			}
		})
	}
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	got := shorten(strings.Repeat("é", maxMessageBytes))
	if len(got) > maxMessageBytes || !utf8.ValidString(got) || !strings.HasSuffix(got, "é...") {
		t.Errorf("got %d bytes: %q", len(got), got)
	}
}

func TestAnOccasionIsStoredOnceHoweverManyProcessesRecordIt(t *testing.T) {
	first, renewed := about("a", "expired"), about("a", "expired")
	first.Occasion, renewed.Occasion = "2030", "2031"
	if name := eventName(first); name != eventName(first) || name == eventName(renewed) {
		t.Errorf("the names are %s, %s and %s", name, eventName(first), eventName(renewed))
	}
}

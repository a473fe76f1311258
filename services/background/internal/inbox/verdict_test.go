package inbox

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/forwarded/forwardedtest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func newInbox(cluster Cluster, leading func() bool) *Inbox {
	return New(Config{Cluster: cluster, Leading: leading, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()})
}

func message(t *testing.T, request *policy.Request, rules ...string) *backgroundv1.ForwardRequest {
	t.Helper()
	review, err := policy.EncodeReview(request)
	check(t, err)
	m := &backgroundv1.ForwardRequest{Review: review}
	for _, rule := range rules {
		m.Rules = append(m.Rules, &backgroundv1.Rule{Name: rule})
	}
	return m
}

// scene starts with the stored object "first". Its reviews reach the inbox at once or, if down is set, through the backlog.
type scene struct {
	*forwardedtest.Cluster

	t     *testing.T
	in    *Inbox
	down  bool
	first map[string]any
}

func newScene(t *testing.T, down bool) *scene {
	s := &scene{Cluster: &forwardedtest.Cluster{}, t: t, down: down}
	s.in, s.first = newInbox(s.Cluster, func() bool { return true }), s.Store(holding("1"))
	return s
}

func holding(value string) map[string]any {
	return forwardedtest.Object("u", map[string]any{"a": value})
}

// claim sends a review that the rule matches, and witness one that it does not. Their UID is their user's name.
func (s *scene) claim(user string, old, object map[string]any) {
	s.send(forwardedtest.Review(user, user, old, object), "r")
}

func (s *scene) witness(user string, old, object map[string]any) {
	s.send(forwardedtest.Review(user, user, old, object))
}

func (s *scene) send(request *policy.Request, rules ...string) {
	ctx, m := s.t.Context(), message(s.t, request, rules...)
	if !s.down {
		_, err := s.in.Receive(ctx, m)
		check(s.t, err)
		return
	}
	if !forwarded.CanTakeEffect(request) {
		return
	}
	// This is the worst case, in which admission may not read the object either.
	s.Forbid(true)
	defer s.Forbid(false)
	var err error
	m.Arrival, err = forwarded.Observe(ctx, s.Cluster, "", request)
	check(s.t, err)
	value, err := proto.Marshal(m)
	check(s.t, err)
	backlog, key := forwarded.Backlog(s.Cluster, ""), string(forwarded.KeyOf(request))
	shard, err := backlog.Read(ctx, backlog.IndexOf(key))
	check(s.t, err)
	check(s.t, shard.Put(ctx, key, value))
}

// verdicts judges and finishes every request. One that never reaches a rule, or is covered by another, has NoEffect.
func (s *scene) verdicts() func(uid string) Verdict {
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	go s.in.FollowBacklog(ctx)
	synctest.Wait()
	got := map[string]Verdict{}
	for r := s.in.Take(); r != nil; r = s.in.Take() {
		verdict, err := s.in.Judge(ctx, r)
		check(s.t, err)
		if len(s.in.Covered(r)) == 0 || verdict == Contested {
			got[r.Decode().UID] = verdict
		}
		s.in.Finish(r)
	}
	time.Sleep(2 * firstPause)
	synctest.Wait()
	if values, _ := s.Stored(); values > 0 || s.in.Take() != nil {
		s.t.Errorf("%d finished requests are still stored, or one has come again", values)
	}
	return func(uid string) Verdict {
		if verdict, found := got[uid]; found {
			return verdict
		}
		return NoEffect
	}
}

func TestAReviewIsBelievedOnlyIfItCameBeforeItsChange(t *testing.T) {
	other := forwardedtest.Object("new", nil)
	for name, test := range map[string]struct {
		play func(*scene)
		want Verdict
	}{
		"a creation":                        {func(s *scene) { s.Store(nil); s.claim("ada", nil, other); s.Store(other) }, Confirmed},
		"a creation that is not stored yet": {func(s *scene) { s.Store(nil); s.claim("ada", nil, other) }, Undecided},
		"the creation of what exists":       {func(s *scene) { s.claim("ada", nil, s.first); s.Store(holding("2")) }, NoEffect},
		"a creation that is soon deleted": {func(s *scene) {
			s.Store(nil)
			s.claim("ada", nil, other)
			s.witness("bob", s.Store(other), nil)
			s.Store(nil)
		}, Confirmed},
		"an update":            {func(s *scene) { s.claim("ada", s.first, holding("2")); s.Store(holding("2")) }, Confirmed},
		"an update of nothing": {func(s *scene) { s.claim("ada", s.first, s.first); s.Store(holding("2")) }, NoEffect},
		"an update that lost":  {func(s *scene) { s.claim("ada", s.first, holding("2")); s.Store(holding("3")) }, NoEffect},
		"an update that was stored before": {func(s *scene) {
			s.Store(holding("2"))
			s.claim("ada", s.first, holding("2"))
			s.Store(holding("2"))
		}, NoEffect},
		"an update from an old object that is made up": {func(s *scene) {
			s.claim("ada", map[string]any{"metadata": s.first["metadata"]}, s.first)
			s.Store(s.first)
		}, NoEffect},
		"an update that another user then makes": {func(s *scene) {
			s.claim("ada", s.first, holding("2"))
			s.witness("eve", s.first, holding("2"))
			s.Store(holding("2"))
		}, Contested},
		"an update that another user is making": {func(s *scene) {
			s.witness("eve", s.first, holding("2"))
			s.claim("ada", s.first, holding("2"))
			s.Store(holding("2"))
		}, Contested},
		"an update that another user makes in two steps": {func(s *scene) {
			s.claim("ada", s.first, holding("2"))
			s.witness("eve", s.Store(holding("3")), holding("2"))
			s.Store(holding("2"))
		}, NoEffect},
		"an update that wins against another": {func(s *scene) {
			s.witness("bob", s.first, holding("3"))
			s.claim("ada", s.first, holding("2"))
			s.witness("bob-again", s.Store(holding("2")), holding("3"))
			s.Store(holding("3"))
		}, Confirmed},
		"a deletion":                           {func(s *scene) { s.claim("ada", s.first, nil); s.Store(nil) }, Confirmed},
		"the deletion of what is long gone":    {func(s *scene) { s.Store(nil); s.claim("ada", s.first, nil) }, NoEffect},
		"the deletion of what was never there": {func(s *scene) { s.claim("ada", other, nil); s.Store(nil) }, NoEffect},
		"a deletion that another user then makes": {func(s *scene) {
			s.claim("ada", s.first, nil)
			s.claim("eve", s.first, nil)
			s.Store(nil)
		}, Contested},
		"a review with another object's name": {func(s *scene) {
			request := forwardedtest.Review("ada", "ada", s.first, nil)
			request.Name = "victim"
			s.send(request, "r")
			s.Store(nil)
		}, NoEffect},
	} {
		for _, down := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				s := newScene(t, down)
				test.play(s)
				if got := s.verdicts()("ada"); got != test.want {
					t.Errorf("%s, by way of the backlog: %t: the verdict is %d, want %d", name, down, got, test.want)
				}
			})
		}
	}
}

func TestTwoReviewsOfOneChangeCountOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, false)
		s.send(forwardedtest.Review("1", "ada", s.first, nil), "r")
		s.send(forwardedtest.Review("2", "ada", s.first, nil), "r")
		s.Store(nil)
		if verdictOf := s.verdicts(); verdictOf("1") != Confirmed || verdictOf("2") != NoEffect {
			t.Errorf("the verdicts are %d and %d", verdictOf("1"), verdictOf("2"))
		}
	})
}

func TestWithoutHistoryAnUncheckedReviewIsUnproven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t, true)
		s.claim("ada", s.first, nil)
		s.Store(nil)
		s.Compact()
		if got := s.verdicts()("ada"); got != Unproven {
			t.Errorf("the verdict is %d", got)
		}
	})
}

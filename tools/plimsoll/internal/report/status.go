package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

const (
	// currentFor is how long services still trust a subscription after the store last confirmed it.
	currentFor     = 10 * time.Second
	maxCausesShown = 3
)

// Status is the state of an installation.
type Status struct{ *policyv1.GetStatusResponse }

// Healthy reports whether every store and the image verifier answer, and all that is subscribed to is current. A service that has
// left does not count, since it may have moved to another store or been uninstalled.
func (s Status) Healthy() bool {
	for _, store := range s.GetStores() {
		if !isRecent(store.GetSourceAge()) {
			return false
		}
		for _, service := range store.GetServices() {
			if slices.ContainsFunc(service.GetSubscriptions(), isDegraded) {
				return false
			}
		}
	}
	return s.GetSnapshot() != nil && !s.GetSnapshot().GetStale() && s.GetImageVerifier().GetError() == ""
}

func isRecent(age *durationpb.Duration) bool { return age != nil && age.AsDuration() < currentFor }

func isDegraded(s *policyv1.Subscription) bool {
	return s.GetState() != "ready" && s.GetState() != "absent" || !isRecent(s.GetAge())
}

// JSON writes the API's own answer.
func (s Status) JSON(w io.Writer) error { return WriteProtoJSON(w, s.GetStatusResponse) }

// Text writes a table of services, and one of subscriptions for each.
func (s Status) Text(p *terminal.Printer) {
	policies := terminal.Red.Of("not loaded")
	if snapshot := s.GetSnapshot(); snapshot.GetStale() {
		policies = terminal.Red.Of(fmt.Sprintf("revision %s, stale for %s", snapshot.GetRevision(), ageSpan(snapshot.GetAge()).Text))
	} else if snapshot != nil {
		policies = terminal.Plain.Of("revision " + snapshot.GetRevision())
	}
	p.Line(terminal.Plain.Of("admission "+s.GetVersion()+", policies: "), policies)
	if len(s.GetStores()) == 0 {
		return
	}
	p.Line()

	rows := [][]terminal.Span{terminal.Faint.Each("SERVICE", "ADDRESS", "AGE", "OBJECTS", "BYTES", "STATE")}
	for _, store := range s.GetStores() {
		rows = append(rows, storeRow(store))
		for _, service := range store.GetServices() {
			rows = append(rows, serviceRow(service))
		}
	}
	if verifier := s.GetImageVerifier(); verifier != nil {
		rows = append(rows, verifierRow(verifier))
	}
	p.Table("", rows)
	for _, store := range s.GetStores() {
		for _, service := range store.GetServices() {
			writeSubscriptions(p, service)
		}
	}
}

func storeRow(store *policyv1.StoreStatus) []terminal.Span {
	plain := terminal.Plain.Of
	if store.GetError() != "" {
		return []terminal.Span{plain("store"), plain(store.GetAddress()), {}, {}, {}, terminal.Red.Of("unreachable: " + store.GetError())}
	}
	return []terminal.Span{
		plain("store"), plain(store.GetAddress()), ageSpan(store.GetSourceAge()), {}, bytesSpan(store.GetBytes()), plain(fmt.Sprint("watches: ", store.GetWatches())),
	}
}

func verifierRow(verifier *policyv1.ImageVerifierStatus) []terminal.Span {
	plain := terminal.Plain.Of
	state := plain("reachable")
	if verifier.GetError() != "" {
		state = terminal.Red.Of(verifier.GetError())
	}
	return []terminal.Span{plain("image-verifier"), plain(verifier.GetAddress()), {}, {}, {}, state}
}

func serviceRow(service *policyv1.ServiceStatus) []terminal.Span {
	plain := terminal.Plain.Of
	if service.GetAddress() == "" {
		return []terminal.Span{plain(service.GetName()), {}, ageSpan(service.GetSnapshotAge()), {}, {}, terminal.Yellow.Of("has left this store")}
	}
	var objects, bytes, degraded uint64
	for _, subscription := range service.GetSubscriptions() {
		objects, bytes = objects+subscription.GetObjects(), bytes+subscription.GetBytes()
		if isDegraded(subscription) {
			degraded++
		}
	}
	state := plain(fmt.Sprint("subscriptions: ", len(service.GetSubscriptions())))
	if degraded > 0 {
		state = terminal.Red.Of(fmt.Sprintf("%s, degraded: %d", state.Text, degraded))
	}
	return []terminal.Span{
		plain(service.GetName()), plain(service.GetAddress()), ageSpan(service.GetSnapshotAge()), plain(fmt.Sprint(objects)), bytesSpan(bytes), state,
	}
}

func writeSubscriptions(p *terminal.Printer, service *policyv1.ServiceStatus) {
	if len(service.GetSubscriptions()) == 0 {
		return
	}
	p.Line()
	p.Line(terminal.Bold.Of(service.GetName()), terminal.Faint.Of(" "+service.GetAddress()))
	rows := [][]terminal.Span{terminal.Faint.Each("RESOURCE", "SELECTION", "STATE", "OBJECTS", "BYTES", "CAUSE")}
	var problems []string
	for _, s := range service.GetSubscriptions() {
		resource, state := strings.TrimSuffix(s.GetResource()+"."+s.GetGroup(), "."), terminal.Plain.Of(s.GetState())
		if isDegraded(s) {
			state = terminal.Red.Of(s.GetState())
			problems = append(problems, resource+": "+cmp.Or(s.GetMessage(), "last current: "+ageSpan(s.GetAge()).Text))
		}
		rows = append(rows, []terminal.Span{
			terminal.Plain.Of(resource), terminal.Plain.Of(selectionOf(s)), state, terminal.Plain.Of(fmt.Sprint(s.GetObjects())),
			bytesSpan(s.GetBytes()), terminal.Plain.Of(FirstOf(s.GetCauses(), maxCausesShown)),
		})
	}
	p.Table("  ", rows)
	for _, problem := range problems {
		p.Line(terminal.Red.Of("  " + problem))
	}
}

func selectionOf(s *policyv1.Subscription) string {
	namespace := ""
	if s.GetNamespace() != "" {
		namespace = "in " + s.GetNamespace()
	}
	return cmp.Or(joinParts(" ", andMore(s.GetNames(), int(s.GetNameCount())), s.GetLabelSelector(), namespace), "all")
}

func ageSpan(age *durationpb.Duration) terminal.Span {
	switch {
	case age == nil:
		return terminal.Red.Of("never")
	case isRecent(age):
		return terminal.Plain.Of(fmt.Sprintf("%.1fs", age.AsDuration().Seconds()))
	}
	return terminal.Red.Of(age.AsDuration().Round(time.Second).String())
}

func bytesSpan(n uint64) terminal.Span {
	switch {
	case n >= 1<<20:
		return terminal.Plain.Of(fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)))
	case n >= 1<<10:
		return terminal.Plain.Of(fmt.Sprintf("%.1f KiB", float64(n)/(1<<10)))
	}
	return terminal.Plain.Of(fmt.Sprintf("%d B", n))
}

package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

const (
	// pastLease is long enough for a standby to take over, and for a snapshot to turn stale.
	pastLease = 22 * time.Second
	// lostRevisions is more than the load makes up for in one round.
	lostRevisions = 2000
	// shortestRestore is what a store that was frozen throughout needs, to tell a restore from a dropped connection.
	shortestRestore = 10 * time.Second
)

// schedule gives faults in an order that depends only on its seed.
type schedule struct {
	*load

	random *rand.Rand
	round  int
	// unhealed ends the previous fault, if that still lasts.
	unhealed func()
}

// A fault takes effect, and returns what it hit and how to end it. One that takes the API server away ends by itself,
// because other faults need the API server.
type fault func(*schedule) (what string, heal func())

// faultsNamed returns all for no names.
func faultsNamed(t *testing.T, names []string) (kinds []fault) {
	t.Helper()
	all := map[string]fault{
		"kill": (*schedule).killReplicas, "kill-both": (*schedule).killService, "freeze": (*schedule).freezeReplicas,
		"restart-api": (*schedule).restartControlPlane, "freeze-api": (*schedule).freezeControlPlane,
		"compact": (*schedule).compactEtcd, "restore": (*schedule).restoreEtcd,
		"cut": (*schedule).cutStreams, "stall": (*schedule).stallStreams, "rotate": (*schedule).rotateCA, "revoke": (*schedule).revokeRights,
		"roll": (*schedule).rollReplicas,
	}
	known := slices.Sorted(maps.Keys(all))
	if len(names) == 0 {
		names = known
	}
	for _, name := range names {
		kinds = append(kinds, all[name])
		if all[name] == nil {
			t.Fatalf("%q is no fault: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return kinds
}

// run gives each kind of fault once in each round. One that needs healing lasts into the next.
func (s *schedule) run(kinds []fault, rounds int) {
	time.Sleep(2 * time.Second) // Each kind of work has to succeed once.
	for s.round = range rounds {
		for _, i := range s.random.Perm(len(kinds)) {
			what, heal := kinds[i](s)
			s.t.Logf("%s %s", time.Now().Format(time.StampMilli), what)
			time.Sleep(500 * time.Millisecond)
			s.healPrevious()
			s.unhealed = heal
			time.Sleep(s.length())
		}
	}
	s.healPrevious()
}

func (s *schedule) healPrevious() {
	if s.unhealed != nil {
		s.unhealed()
		s.unhealed = nil
	}
}

// length is short in the first round, which is all that `make test` runs.
func (s *schedule) length() time.Duration {
	if s.round > 0 && s.random.IntN(5) == 0 {
		return pastLease
	}
	return time.Duration(1+s.random.IntN(min(2+2*s.round, 4))) * time.Second
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func (s *schedule) services() [][]replica {
	return slices.Collect(slices.Chunk(s.replicas, replicaCount))
}

// node is one replica each of half the services.
func (s *schedule) node() (victims []replica) {
	services := s.services()
	for _, i := range s.random.Perm(len(services))[:len(services)/2] {
		victims = append(victims, pick(s.random, services[i]))
	}
	return victims
}

func (s *schedule) kill(victims []replica) (string, func()) {
	for _, victim := range victims {
		victim.Kill(s.t)
	}
	return fmt.Sprint("killed ", victims), func() {
		for _, victim := range victims {
			if !victim.Running() {
				victim.Start(s.t)
			}
		}
	}
}

func (s *schedule) killReplicas() (string, func()) { return s.kill(s.node()) }

func (s *schedule) killService() (string, func()) { return s.kill(pick(s.random, s.services())) }

// rollReplicas restarts every replica gracefully. No request may fail meanwhile, so no other fault may last.
func (s *schedule) rollReplicas() (string, func()) {
	s.healPrevious()
	for _, replica := range s.replicas {
		replica.WaitReady(s.t)
	}
	s.awaitCalm()
	began := time.Now()
	for i := range replicaCount {
		for _, service := range s.services() {
			service[i].Signal(s.t, syscall.SIGTERM)
		}
		for _, service := range s.services() {
			if code := service[i].Wait(s.t); code != 0 {
				s.t.Errorf("%s exited with code %d on SIGTERM", service[i], code)
			}
			service[i].Start(s.t)
		}
		for _, service := range s.services() {
			service[i].WaitReady(s.t)
		}
	}
	s.awaitCalm() // A request that hangs has to end, too.
	s.restarts = append(s.restarts, period{began, time.Now()})
	return "restarted every replica gracefully", func() {}
}

func (s *schedule) freezeReplicas() (string, func()) {
	victims := s.node()
	send := func(signal syscall.Signal) {
		for _, victim := range victims {
			victim.Signal(s.t, signal)
		}
	}
	send(syscall.SIGSTOP)
	return fmt.Sprint("froze ", victims), func() { send(syscall.SIGCONT) }
}

func (s *schedule) restartControlPlane() (string, func()) {
	what := "restarted the API server"
	s.APIServer.Kill(s.t)
	if s.random.IntN(2) == 0 {
		what += " and etcd"
		s.Etcd.Kill(s.t)
		s.Etcd.Start(s.t)
	}
	s.Resume(s.t)
	return what, func() {}
}

func (s *schedule) freezeControlPlane() (string, func()) {
	name, length := pick(s.random, []string{"the API server", "etcd"}), s.length()
	victim := s.APIServer
	if name == "etcd" {
		victim = s.Etcd
	}
	victim.Signal(s.t, syscall.SIGSTOP)
	time.Sleep(length)
	victim.Signal(s.t, syscall.SIGCONT)
	s.WaitReady(s.t)
	return fmt.Sprintf("froze %s for %s", name, length), func() {}
}

func (s *schedule) compactEtcd() (string, func()) {
	s.Compact(s.t)
	return "compacted etcd", func() {}
}

func (s *schedule) restoreEtcd() (string, func()) {
	over := time.After(shortestRestore)
	restore := s.BackUp(s.t, lostRevisions)
	time.Sleep(2 * time.Second) // The services see changes that the backup lacks.
	restore()
	<-over
	return "restored etcd from a backup", func() {}
}

// cutStreams has every service, and the herd, reconnect at once. The subscribers that do not read stay.
func (s *schedule) cutStreams() (string, func()) {
	s.stores.Cut()
	return "cut the streams", func() {}
}

func (s *schedule) stallStreams() (string, func()) { return "stalled the streams", s.stores.Stall() }

func (s *schedule) insist(name string, kind types.PatchType, patch string) {
	s.t.Helper()
	harness.Eventually(s.t, "a patch of "+name, func() error { return s.Client.Patch(s.t.Context(), at(name), kind, []byte(patch), nil) })
}

func (s *schedule) rotateCA() (string, func()) {
	s.insist("Secret "+harness.Namespace+"/"+pkiCA, types.MergePatchType, `{"metadata": {"annotations": {"plimsoll.io/rotate": "true"}}}`)
	s.replacedCA = s.firstCA
	return "began a rotation of the CA", func() {}
}

// revokeRights points a binding at the same account in another namespace.
func (s *schedule) revokeRights() (string, func()) {
	binding := pick(s.random, strings.Fields(`deletes-configmaps plimsoll-store plimsoll-store-lookups plimsoll-store-decryption plimsoll-admission
		plimsoll-admission-lookups plimsoll-background plimsoll-background-generate plimsoll-cleanup plimsoll-decryption plimsoll-cert-injector-sources`))
	move := func(namespace string) {
		s.insist("ClusterRoleBinding "+binding, types.JSONPatchType, fmt.Sprintf(`[{"op": "replace", "path": "/subjects/0/namespace", "value": %q}]`, namespace))
	}
	move("elsewhere")
	return "revoked " + binding, func() { move(harness.Namespace) }
}

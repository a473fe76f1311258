package issuer

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
)

// pods checks the worst that kubelets can do: each Pod may use any version of its Secret that was replaced less than
// the propagation delay ago. Admission copies its ca.crt to the API server.
type pods struct {
	*cluster

	policy   Policy
	mounted  map[string][]*mount
	verified map[[2]*mount]time.Time // until when
}

type mount struct {
	*secret

	replaced time.Time
}

func newPods(c *cluster, policy Policy) *pods {
	p := &pods{cluster: c, policy: policy, mounted: map[string][]*mount{}, verified: map[[2]*mount]time.Time{}}
	c.after = func(name string) {
		if name == policy.CASecret {
			return
		}
		if versions := p.mounted[name]; len(versions) > 0 {
			last := versions[len(versions)-1]
			last.replaced = time.Now()
			if expiry := last.certificates("tls.crt").Expiry(); expiry.Before(time.Now().Add(policy.Propagation)) {
				c.t.Fatalf("%s is replaced at %s, too late for its expiry at %s", name, time.Now(), expiry)
			}
		}
		p.mounted[name] = append(p.mounted[name], &mount{secret: c.get(name)})
		if name == "webhook" {
			c.caBundle = c.get(name).Data["ca.crt"]
		}
		p.check()
	}
	return p
}

func (p *pods) check() {
	var all []*mount
	for name := range p.mounted {
		p.mounted[name] = slices.DeleteFunc(p.mounted[name], func(m *mount) bool {
			return !m.replaced.IsZero() && time.Since(m.replaced) >= p.policy.Propagation
		})
		all = append(all, p.mounted[name]...)
	}
	for _, leaf := range p.policy.Leaves {
		for _, server := range p.mounted[leaf.Secret] {
			for _, client := range all {
				if time.Now().Before(p.verified[[2]*mount{server, client}]) {
					continue
				}
				if err := handshake(leaf, server.secret, client.Data["ca.crt"]); err != nil {
					p.t.Fatalf("at %s, version %s of %s does not trust version %s of %s: %v",
						time.Now(), client.ResourceVersion, client.Name, server.ResourceVersion, server.Name, err)
				}
				p.verified[[2]*mount{server, client}] = server.certificates("tls.crt").Expiry()
			}
		}
	}
}

func TestThreeQuietYears(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		pods, i := newPods(c, policy), c.issuer(policy)
		authorities := map[string]bool{}
		for end := time.Now().Add(3 * 365 * day); time.Now().Before(end); {
			p := c.settle(i)
			authorities[string(c.get("ca").Data["tls.key"])] = true
			time.Sleep(time.Until(p.next))
			pods.check()
		}
		c.requireEvents()
		if roots := c.get("store").certificates("ca.crt"); len(authorities) != 4 || len(roots) != 1 || c.get("ca").Data[previousKey] != nil {
			t.Errorf("there were %d CAs, want 4; %d are still trusted, want 1", len(authorities), len(roots))
		}
		// The start, then for each rotation the CA twice and each leaf three times, and two renewals a year.
		if want := 4 + 3*(2+3*3) + 3*2*3; c.writes != want {
			t.Errorf("%d writes, want %d", c.writes, want)
		}
	})
}

// Two replicas interleave their calls, calls fail, both are away for days, and Secrets are deleted, above all in
// the middle of a rotation.
func TestThreeTroubledYears(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { troubledYears(t, rand.New(rand.NewPCG(seed, 1))) })
		})
	}
}

func troubledYears(t *testing.T, random *rand.Rand) {
	c, policy := newCluster(t), testPolicy()
	pods, nested, faults := newPods(c, policy), false, 0
	c.settle(c.issuer(policy))
	replica, other := c.issuer(policy), c.issuer(policy)
	c.before = func(string, string) error {
		if !nested && random.IntN(30) == 0 {
			nested = true
			other.reconcile(t.Context())
			nested = false
		}
		if random.IntN(40) == 0 {
			return errors.New("the connection broke")
		}
		return nil
	}
	keyLost := false
	for end := time.Now().Add(3 * 365 * day); time.Now().Before(end); {
		p := replica.reconcile(t.Context())
		pause := time.Until(p.next)
		switch odds := random.IntN(100); {
		case p.failed || pause <= 0:
			pause = time.Second
		case !p.rotating && odds > 15:
			keyLost = false
			// An outage may last well past what is due.
			pause = min(pause, 7*day) + time.Duration(random.Int64N(int64(10*day)))
		case odds < 3:
			c.remove("ca")
			keyLost, pause, faults = true, time.Second, faults+1
		case odds < 6 && !keyLost:
			c.requestRotation()
			pause, faults = time.Second, faults+1
		case odds < 14 && !keyLost: // Without any key that its peers know, a leaf cannot be repaired unnoticed.
			c.remove(policy.Leaves[random.IntN(len(policy.Leaves))].Secret)
			pause, faults = time.Second, faults+1
		case odds < 20:
			replica = c.issuer(policy)
			pause = time.Duration(random.Int64N(int64(pause)))
		}
		time.Sleep(pause)
		pods.check()
	}
	c.before = func(string, string) error { return nil }
	if p := c.run(replica, time.Hour); p.rotating || faults < 10 {
		t.Errorf("still rotating: %t, after %d faults", p.rotating, faults)
	}
	c.requireWorking(policy)
}

func TestRacingReplicasEndUpWithOneCA(t *testing.T) {
	// The second replica overtakes the first at each of its calls in turn.
	for at := range 8 {
		synctest.Test(t, func(t *testing.T) {
			c, policy, calls := newCluster(t), testPolicy(), -1
			c.before = func(string, string) error {
				calls++
				if calls == at {
					c.settle(c.issuer(policy))
				}
				return nil
			}
			c.settle(c.issuer(policy))
			c.requireWorking(policy)
			c.requireEvents()
			if c.writes != 4 || !bytes.Equal(c.get("store").Data["ca.crt"], c.get("ca").Data["tls.crt"]) {
				t.Errorf("overtaken at call %d: %d writes, want one for each Secret", at, c.writes)
			}
		})
	}
}

func TestEverythingExpiredIsReplacedAtOnce(t *testing.T) {
	for _, away := range []time.Duration{151 * day, 400 * day} {
		synctest.Test(t, func(t *testing.T) {
			c, policy := newCluster(t), testPolicy()
			c.settle(c.issuer(policy))
			time.Sleep(away)
			if p := c.settle(c.issuer(policy)); p.rotating {
				t.Errorf("after %s it waits for a rotation", away)
			}
			c.requireWorking(policy)
		})
	}
}

func TestAnOutageInMidRotationCostsOneWriteOfTheCA(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		c.settle(c.issuer(policy))
		c.requestRotation()
		c.settle(c.issuer(policy))
		time.Sleep(400 * day)
		c.writes = 0
		c.settle(c.issuer(policy))
		c.requireWorking(policy)
		if c.writes != 4 || c.get("ca").Data[previousKey] != nil {
			t.Errorf("%d writes, want one for each Secret, with the expired key gone", c.writes)
		}
	})
}

func TestTheSwitchWaitsForTheWebhookConfigurations(t *testing.T) {
	start := func(t *testing.T) (*cluster, *Issuer, []byte) {
		c := newCluster(t)
		i := c.issuer(testPolicy())
		c.settle(i)
		served := c.get("webhook").Data["tls.crt"]
		c.caBundle = c.get("webhook").Data["ca.crt"]
		time.Sleep(100 * day)
		c.requestRotation()
		c.run(i, 30*time.Minute)
		c.requireEvents("webhook: the rotation is held up: admission has not put the new CA into validatingwebhookconfigurations/plimsoll")
		if !bytes.Equal(c.get("webhook").Data["tls.crt"], served) {
			t.Fatal("the certificate was switched although the API server would refuse it")
		}
		return c, i, served
	}
	synctest.Test(t, func(t *testing.T) {
		c, i, served := start(t)
		c.caBundle = c.get("webhook").Data["ca.crt"]
		if p := c.run(i, 11*time.Minute); p.rotating || bytes.Equal(c.get("webhook").Data["tls.crt"], served) {
			t.Error("the rotation did not end")
		}
	})
	synctest.Test(t, func(t *testing.T) {
		c, i, _ := start(t)
		expiry := c.get("ca").certificates(previousCert).Expiry()
		for _, before := range []time.Duration{230 * day, 90 * day, 11 * time.Minute} {
			time.Sleep(time.Until(expiry.Add(-before)))
			c.settle(i)
			if err := handshake(i.config.Leaves[2], c.get("webhook"), c.caBundle); err != nil {
				t.Fatalf("%s before the old CA expires: %v", before, err)
			}
		}
		c.run(i, time.Minute)
		if err := handshake(i.config.Leaves[2], c.get("webhook"), c.get("ca").Data["tls.crt"]); err != nil {
			t.Errorf("it did not switch at the last moment: %v", err)
		}
	})
}

func TestALateRotationSplitsTheTimeThatIsLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		policy.LeafLifetime = policy.CALifetime
		i := c.issuer(policy)
		c.settle(i)
		time.Sleep(policy.CALifetime - 8*time.Minute)
		quick := policy
		quick.Propagation = 4 * time.Minute
		pods := newPods(c, quick)
		for _, leaf := range policy.Leaves {
			c.after(leaf.Secret)
		}
		for range 30 {
			c.run(i, time.Minute)
			pods.check()
		}
	})
}

func TestAnUnreadableSecretHoldsUpOnlyTheRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		pods, i := newPods(c, policy), c.issuer(policy)
		c.settle(i)
		c.before = func(_, name string) error {
			if name == "store" {
				return errors.New("forbidden")
			}
			return nil
		}
		c.requestRotation()
		c.remove("admission")
		c.run(i, time.Hour)
		pods.check()
		c.requireWorking(policy)
		c.requireEvents("store: cannot read the Secret store: forbidden")
		if got := bundle.Parse(c.caBundle); len(got) != 2 {
			t.Errorf("%d CAs are published, want 2", len(got))
		}
	})
}

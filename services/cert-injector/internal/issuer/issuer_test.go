package issuer

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const cutOff = "-----BEGIN CERTIFICATE-----\nMIIB"

func TestEachAlgorithmGivesCertificatesThatServicesAccept(t *testing.T) {
	for name, want := range map[string]x509.PublicKeyAlgorithm{"ecdsa": x509.ECDSA, "RSA": x509.RSA, "ED25519": x509.Ed25519} {
		c, policy := newCluster(t), testPolicy()
		if err := policy.Algorithm.UnmarshalText([]byte(name)); err != nil {
			t.Fatal(err)
		}
		c.settle(c.issuer(policy))
		c.requireWorking(policy)
		for _, secret := range policy.Secrets() {
			data := c.get(secret).Data
			if got := c.get(secret).certificates("tls.crt")[0].PublicKeyAlgorithm; got != want {
				t.Errorf("%s: %s has a key of type %s", name, secret, got)
			}
			_, err := pki.ParseIdentity(data["tls.crt"], data["tls.key"], data["ca.crt"])
			if identity := secret == "store" || secret == "admission"; identity != (err == nil) {
				t.Errorf("%s: as an identity, %s gives %v", name, secret, err)
			}
		}
	}
}

func TestAChangedAlgorithmComesWithTheNextRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		pods := newPods(c, policy)
		c.settle(c.issuer(policy))
		policy.Algorithm = Ed25519
		c.requestRotation()
		c.run(c.issuer(policy), time.Hour)
		pods.check()
		if got := c.get("store").certificates("tls.crt")[0].SignatureAlgorithm; got != x509.PureEd25519 {
			t.Errorf("the leaf is signed with %s", got)
		}
	})
}

func TestDamageIsRepairedAndAdditionsAreKept(t *testing.T) {
	for name, damage := range map[string]func(*cluster, *secret){
		"garbage":          func(_ *cluster, s *secret) { s.Data["tls.crt"] = []byte("garbage") },
		"the wrong key":    func(c *cluster, s *secret) { s.Data["tls.key"] = c.get("admission").Data["tls.key"] },
		"another identity": func(c *cluster, s *secret) { s.Data = c.get("admission").Data },
		"no ca.crt":        func(_ *cluster, s *secret) { delete(s.Data, "ca.crt") },
		"a cut-off CA":     func(_ *cluster, s *secret) { s.Data["ca.crt"] = append(s.Data["ca.crt"], cutOff...) },
		"a cut-off chain":  func(_ *cluster, s *secret) { s.Data["tls.crt"] = append(s.Data["tls.crt"], cutOff...) },
	} {
		t.Run(name, func(t *testing.T) {
			c, policy := newCluster(t), testPolicy()
			i := c.issuer(policy)
			c.settle(i)
			c.edit("store", func(s *secret) {
				damage(c, s)
				s.Data["note"], s.Labels["team"] = []byte("kept"), "platform"
			})
			c.settle(i)
			c.requireWorking(policy)
			data := c.get("store").Data
			if _, err := pki.ParseIdentity(data["tls.crt"], data["tls.key"], data["ca.crt"]); err != nil {
				t.Errorf("the store would not start: %v", err)
			}
			if s := c.get("store"); string(s.Data["note"]) != "kept" || s.Labels["team"] != "platform" || c.writes != 5 {
				t.Errorf("after %d writes, the note is %q and the labels are %v", c.writes, s.Data["note"], s.Labels)
			}
		})
	}
}

func TestASecretDeletedDuringAPassIsRepairedWithoutAlarm(t *testing.T) {
	c, policy := newCluster(t), testPolicy()
	i := c.issuer(policy)
	c.settle(i)
	c.after = func(name string) {
		if name == "store" {
			c.remove("admission")
		}
	}
	c.requestRotation()
	c.settle(i)
	c.requireWorking(policy)
	c.requireEvents()
}

func TestANewHostReissuesAndReplicasDoNotFightOverIt(t *testing.T) {
	c, before, after := newCluster(t), testPolicy(), testPolicy()
	after.Leaves[2].Hosts = append(after.Leaves[2].Hosts, "hook.example")
	for _, policy := range []Policy{before, after, before, after} {
		c.settle(c.issuer(policy))
	}
	if err := c.get("webhook").certificates("tls.crt")[0].VerifyHostname("hook.example"); err != nil || c.writes != 5 {
		t.Errorf("%d writes, want 5; %v", c.writes, err)
	}
}

func TestSuppliedLeavesAreNeverWritten(t *testing.T) {
	for name, disguise := range map[string]func(*secret){
		"no label": func(*secret) {},
		"taken over by cert-manager": func(s *secret) {
			s.Labels, s.Annotations = map[string]string{managedByLabel: managedByValue}, map[string]string{certManagerAnnotation: "hook"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, policy := newCluster(t), testPolicy()
				root := foreignCA(t, "root", 999*day, nil)
				middle := foreignCA(t, "middle", 999*day, root)
				leaf := newForeign(t, policy.Leaves[2].template(time.Now(), time.Now().Add(120*day)), middle)
				c.supply("webhook", leaf.data(root, middle))
				c.edit("webhook", disguise)
				version, i := c.get("webhook").ResourceVersion, c.issuer(policy)
				c.run(i, 104*day)
				c.requireEvents()
				c.run(i, 20*day)
				c.requireEvents(
					"webhook: this supplied certificate is left as it is: it expires at 2000-04-30T00:00:00Z, and is not Plimsoll's to renew",
					`webhook: this supplied certificate is left as it is: the certificate "hook.ns.svc" is valid only from 1999-12-31T23:00:00Z to 2000-04-30T00:00:00Z`)
				if c.get("webhook").ResourceVersion != version || len(c.get("store").certificates("ca.crt")) != 1 {
					t.Error("the Secret was written, or its CA has spread to the identities")
				}
			})
		})
	}
}

func TestACertificatePutIntoOurSecretStaysWhileItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		i, root := c.issuer(policy), foreignCA(t, "root", 999*day, nil)
		c.settle(i)
		leaf := newForeign(t, policy.Leaves[2].template(time.Now(), time.Now().Add(30*day)), root)
		c.edit("webhook", func(s *secret) { s.Data = leaf.data(root) })
		c.run(i, 30*day)
		if !bytes.Equal(c.get("webhook").Data["tls.crt"], leaf.cert) {
			t.Error("it was overwritten")
		}
		c.run(i, time.Second)
		c.requireWorking(policy)
		if c.get("store").certificates("ca.crt").Holds(root.chain) {
			t.Error("its CA has spread to the identities")
		}
	})
}

func TestWhatIsWrongWithASuppliedSecretIsNamed(t *testing.T) {
	const left = "store: this supplied certificate is left as it is: "
	root, stranger, policy := foreignCA(t, "root", 999*day, nil), foreignCA(t, "stranger", 999*day, nil), testPolicy()
	issue := func(l Leaf) *foreign { return newForeign(t, l.template(time.Now(), time.Now().Add(99*day)), root) }
	store := issue(policy.Leaves[0])
	constrained := *root.chain[0]
	constrained.PermittedDNSDomains, constrained.PublicKey = []string{"corp.example"}, nil
	for _, test := range []struct {
		secret string
		data   map[string][]byte
		want   string
	}{
		{"store", nil, left + "tls.crt holds no PEM certificate"},
		{"store", map[string][]byte{"tls.crt": store.cert, "tls.key": root.keyPEM}, left + "tls.key is unusable: tls: private key does not match public key"},
		{"store", issue(policy.Leaves[1]).data(root), left + "the certificate needs exactly one URI name, spiffe://plimsoll/store"},
		{"store", issue(Leaf{Service: "store", Hosts: []string{"x"}}).data(root), left + "the certificate is not valid for plimsoll-store"},
		{"store", store.data(root, &foreign{cert: []byte(cutOff)}), left + "tls.crt has a PEM block that is cut off or damaged"},
		{"store", store.data(&foreign{cert: []byte(string(root.cert) + cutOff)}), left + "ca.crt has a PEM block that is cut off or damaged"},
		{"store", store.data(nil), left + "ca.crt holds no PEM certificate"},
		{"store", store.data(stranger), left + "tls.crt does not chain to a valid certificate of its CA"},
		{"store", store.data(root), left + "the other services do not trust it: supply every identity, or their common CA as the Secret ca"},
		{"ca", store.data(root), "ca: this supplied CA cannot issue the certificates that are not supplied: the first certificate in tls.crt is not a CA"},
		{"ca", map[string][]byte{"tls.crt": root.cert}, "ca: this supplied CA cannot issue the certificates that are not supplied: tls.key is unusable"},
		{"ca", newForeign(t, &constrained, nil).data(nil), "store: cannot issue a certificate for the Secret store: x509: a root or intermediate certificate is not authorized to sign for this name"},
	} {
		c := newCluster(t)
		c.supply(test.secret, test.data)
		c.settle(c.issuer(policy))
		if len(c.events) == 0 || !strings.HasPrefix(c.events[0], test.want) || c.get(test.secret).ResourceVersion != "1" {
			t.Errorf("got %q\nwant %q", c.events, test.want)
		}
	}
}

func TestNothingIsMadeWhenEverythingIsSupplied(t *testing.T) {
	c, policy, root := newCluster(t), testPolicy(), foreignCA(t, "root", 999*day, nil)
	for _, leaf := range policy.Leaves {
		data := newForeign(t, leaf.template(time.Now(), time.Now().Add(99*day)), root).data(root)
		for key, value := range data { // As saved on Windows.
			data[key] = []byte("\ufeff" + strings.ReplaceAll(string(value), "\n", "\r\n"))
		}
		if leaf.Service == "" {
			delete(data, "ca.crt")
		}
		c.supply(leaf.Secret, data)
	}
	c.settle(c.issuer(policy))
	c.supply("ca", map[string][]byte{kyvernoRoot: root.cert})
	c.settle(c.issuer(policy))
	c.requireEvents()
	if c.writes != 0 {
		t.Errorf("%d writes", c.writes)
	}
}

func TestASuppliedCAIssuesAndIsRolledOverWhenItIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		pods, i := newPods(c, policy), c.issuer(policy)
		c.settle(i)
		first, second := foreignCA(t, "first", 999*day, nil), foreignCA(t, "second", 999*day, nil)
		for _, root := range []*foreign{first, first, second} {
			middle := foreignCA(t, "middle", 90*day, root)
			c.supply("ca", middle.data(root))
			version := c.get("ca").ResourceVersion
			c.run(i, 60*day)
			pods.check()
			store := c.get("store")
			if !bytes.Equal(store.Data["ca.crt"], root.cert) || !bytes.HasSuffix(store.Data["tls.crt"], middle.cert) || c.get("ca").ResourceVersion != version {
				t.Fatalf("the leaves have not moved to %s, or its Secret was written", root.chain[0].Subject)
			}
		}
		c.requireEvents()
	})
}

func TestCallsForLeavesOverlapButNotWithTheCAs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		latency := map[string]time.Duration{"store": 3 * time.Second, "admission": 2 * time.Second, "webhook": time.Second, "ca": time.Second}
		start, began := time.Now(), map[string]float64{}
		c.before = func(verb, name string) error {
			c.locked(func() { began[verb+" "+name] = time.Since(start).Seconds() })
			time.Sleep(latency[name])
			if verb == "write" && name == "admission" {
				return errors.New("forbidden")
			}
			return nil
		}
		c.releasedIssuer(policy).reconcile(t.Context()).publish()
		want := map[string]float64{
			"get store": 0, "get admission": 0, "get webhook": 0, "get ca": 3,
			"write ca": 4, "write store": 5, "write admission": 5, "write webhook": 5,
		}
		if !maps.Equal(began, want) {
			t.Errorf("the calls began at %v, want %v", began, want)
		}
		c.requireEvents("admission: cannot write the Secret admission: forbidden")
		c.before = func(string, string) error { return nil }
		c.settle(c.releasedIssuer(policy))
		c.requireWorking(policy)
	})
}

func TestRunReadsOnlyWhenItHasTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, policy := newCluster(t), testPolicy()
		down := true
		c.before = func(string, string) (err error) {
			c.locked(func() {
				if down {
					err = errors.New("connection refused")
				}
			})
			return err
		}
		i := c.issuer(policy)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go i.Run(ctx, c)
		readsIn := func(d time.Duration) (reads int) {
			c.locked(func() { c.reads = 0 })
			time.Sleep(d)
			synctest.Wait()
			return c.reads
		}
		readsIn(time.Minute)
		if i.Ready() == nil {
			t.Error("it is ready without an API server")
		}
		c.locked(func() { down = false })
		readsIn(time.Minute)
		if i.Ready() != nil {
			t.Error("it is not ready")
		}
		if reads := readsIn(time.Hour); reads != 0 {
			t.Errorf("%d reads in an idle hour", reads)
		}
		c.remove("store")
		readsIn(time.Second)
		c.requireWorking(policy)

		c.locked(func() { c.stale = true })
		c.remove("store")
		readsIn(pollInterval)
		c.requireWorking(policy)
	})
}

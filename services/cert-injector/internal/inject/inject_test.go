package inject

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestBundlesAreMergedAsCainjectorDoes(t *testing.T) {
	pems := map[string]string{"placeholder": "\n", "text": "# a comment\n", "bom": "\ufeff", "damaged": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"}
	for name, hours := range map[string]int{"a": 5, "b": 4, "c": 3, "expired": 1} {
		ca, err := pki.NewCA(name, time.Duration(hours)*time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		_, key, _ := ca.Issue("x", time.Hour)
		pems[name], pems[name+"-crlf"], pems["key"] = string(ca.PEM()), strings.ReplaceAll(string(ca.PEM()), "\n", "\r\n"), string(key)
	}
	join := func(names string) (data []byte) {
		for name := range strings.FieldsSeq(names) {
			data = append(data, pems[name]...)
		}
		return data
	}
	now := time.Now().Add(2 * time.Hour)
	for _, test := range []struct {
		current, source string
		replace         bool
		want, refusal   string
		hoursLeft       float64
	}{
		{current: "", source: "a", want: "a", hoursLeft: 3},
		{current: "placeholder", source: "a", want: "a", hoursLeft: 3},
		{current: "b a", source: "c a", want: "b a c", hoursLeft: 1},
		{current: "a b", source: "b", want: "a b", hoursLeft: 2},
		{current: "a a expired", source: "expired b b", want: "a b", hoursLeft: 2},
		{current: "text a-crlf", source: "a", want: "text a-crlf", hoursLeft: 3},
		{current: "bom a", source: "a", want: "a", hoursLeft: 3},
		{current: "a damaged", source: "bom b-crlf key damaged bom c", want: "a b c", hoursLeft: 1},
		{current: "c b", source: "a", replace: true, want: "a", hoursLeft: 3},
		{current: "a", source: "key text damaged", refusal: "the source holds no PEM certificate"},
		{current: "a", source: "expired", refusal: "every certificate in the source has expired"},
		{current: "a", source: "expired", replace: true, refusal: "every certificate in the source has expired"},
	} {
		p, err := planFor([]slot{newSlot("hook", join(test.current))}, newAuthority("the source", join(test.source)), !test.replace, now)
		if err != nil || test.refusal != "" {
			if fmt.Sprint(err) != test.refusal {
				t.Errorf("%+v: refused with %v", test, err)
			}
			continue
		}
		if string(p.slots[0].bytes()) != string(join(test.want)) || p.differs != (test.want != test.current) || p.expiry.Sub(now).Round(time.Hour).Hours() != test.hoursLeft {
			t.Errorf("%+v: differs %t, expires in %s, holds\n%s", test, p.differs, p.expiry.Sub(now), p.slots[0].bytes())
		}
	}

	p, _ := planFor([]slot{newSlot("x", join("a")), newSlot("y", join("b")), newSlot("z", join("a"))}, newAuthority("", join("a")), true, now)
	for i, want := range []string{"a", "b a", "a"} {
		if string(p.slots[i].bytes()) != string(join(want)) || !p.differs {
			t.Errorf("webhook %d was not merged on its own", i)
		}
	}
}

func TestTheFirstAnnotationDecidesAlone(t *testing.T) {
	for _, test := range []struct {
		annotations map[string]string
		want        string
	}{
		{map[string]string{fromSecret: "a/s", fromCertificate: "a/c", fromAPIServer: "true"}, fromSecret + " a/s"},
		{map[string]string{fromCertificate: "a/c.d", fromAPIServer: "true"}, fromCertificate + " a/c.d"},
		{map[string]string{fromAPIServer: "true"}, fromAPIServer + " "},
		{map[string]string{fromAPIServer: "false"}, " "},
		{nil, " "},
		{map[string]string{fromAPIServer: "True"}, `the annotation ` + fromAPIServer + ` must be "true" or "false", not "True"`},
		{map[string]string{fromSecret: "", fromCertificate: "a/c"}, `the annotation ` + fromSecret + ` must be namespace/name, not ""`},
		{map[string]string{fromCertificate: "c"}, `the annotation ` + fromCertificate + ` must be namespace/name, not "c"`},
		{map[string]string{fromSecret: "a/../b"}, `the annotation ` + fromSecret + ` must be namespace/name, not "a/../b"`},
		{map[string]string{fromSecret: "a/s\n"}, `the annotation ` + fromSecret + ` must be namespace/name, not "a/s\n"`},
	} {
		r, err := sourceOf(test.annotations)
		got := r.annotation + " " + r.key.String()
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%v\n got: %s\nwant: %s", test.annotations, got, test.want)
		}
	}
}

func TestLimits(t *testing.T) {
	key := storeclient.Key{Namespace: "a", Name: "x"}
	for _, test := range []struct {
		limits Limits
		source reference
		want   string
	}{
		{Limits{Namespaces: []string{"a"}}, reference{fromSecret, key}, "<nil>"},
		{Limits{Namespaces: []string{"b"}}, reference{annotation: fromAPIServer}, "<nil>"},
		{Limits{Namespaces: []string{"b"}}, reference{fromSecret, key}, "the namespace a is not in --source-namespaces"},
		{Limits{Ignored: []string{"a"}, Certificates: true}, reference{fromCertificate, key}, "the namespace a is in --ignore-namespaces"},
		{Limits{}, reference{fromCertificate, key}, "the annotation cert-manager.io/inject-ca-from is turned off by --enable-certificates-data-source=false"},
	} {
		if got := fmt.Sprint(test.limits.check(test.source)); got != test.want {
			t.Errorf("%+v: %s", test, got)
		}
	}
}

func TestAPatchHoldsOnlyBundlesAndPreconditions(t *testing.T) {
	const (
		metadata = `"metadata":{"name":"x","uid":"u","resourceVersion":"7"`
		asks     = `,"annotations":{"cert-manager.io/inject-apiserver-ca":"true"}`
		hooks    = `"webhooks":[{"name":"a","clientConfig":{"caBundle":"QQ=="}},{"name":"b","clientConfig":{"caBundle":"Qg=="}}]`
	)
	decode := func(kind Kind, more, body string) *target {
		return kind.decode(storeclient.Object{Key: storeclient.Key{Name: "x"}, JSON: []byte("{" + metadata + more + "}," + body + "}")})
	}
	for i, body := range []string{hooks, hooks, `"spec":{"caBundle":"QQ=="}`, `"spec":{"conversion":{"strategy":"Webhook","webhook":{"clientConfig":{"caBundle":"QQ=="}}}}`} {
		kind := Kinds()[i]
		target := decode(kind, asks, body)
		got, err := json.Marshal(target.patch(target.slots))
		want := fmt.Sprintf(`{"kind":%q,"apiVersion":"%s/v1",%s},%s}`, kind.name, kind.group, metadata, strings.Replace(body, `"strategy":"Webhook",`, "", 1))
		if err != nil || string(got) != want {
			t.Errorf(" got: %s, %v\nwant: %s", got, err, want)
		}
		if decode(kind, "", body) != nil || decode(kind, asks+`,"deletionTimestamp":"2020-01-01T00:00:00Z"`, body) != nil {
			t.Errorf("a %s that asks for nothing, or is being deleted, is kept", kind.name)
		}
	}
	if got := decode(Kinds()[0], asks+`,"labels":{"app.kubernetes.io/managed-by":"plimsoll"}`, hooks).obstacle; !strings.HasPrefix(got, "plimsoll-admission writes this") {
		t.Errorf("admission's own configuration gives %q", got)
	}
}

func TestASecretIsReadOnceForEachVersion(t *testing.T) {
	var c secretContent
	c.finish("5", &secret{version: "6"}, nil)
	if now := time.Now(); !c.covers("5", now) || !c.covers("6", now) || c.covers("7", now) {
		t.Error("a read does not cover exactly the versions that were asked for and found")
	}
	c.finish("7", nil, errPending)
	if !c.covers("7", c.retry.Due.Add(-1)) || c.covers("7", c.retry.Due) || c.covers("8", c.retry.Due.Add(-1)) {
		t.Error("a failed read is not repeated exactly after its pause, or for a new version")
	}
}

package celpolicy_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func certificate(t *testing.T) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(7), Subject: pkix.Name{CommonName: "shop"}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

// truths use every variable and library.
func truths() []string {
	digest := "sha256:" + strings.Repeat("a", 64)
	return []string{
		`oldObject == null && request.operation == 'CREATE' && request.kind.kind == 'Pod' && 'builders' in request.userInfo.groups`,
		`namespaceObject.metadata.labels.stage == 'live' && exceptions.allowedImages == []`,
		`object.spec.containers[0].ports[0].containerPort == 8080.0 && 1 < 1.5`,
		`object.kind.orValue('x') == 'Pod' && object.?nope.orValue('x') == 'x' && object.?nope.or(object.?kind).value() == 'Pod'`,
		`object.metadata.labels.map(k, k) == ['app', 'tier'] && {'c': 1, 'a': 2, 'b': 3}.transformList(k, v, v) == [2, 3, 1]`,
		`cel.bind(none, [], (none + [1]).size() + none.size()) == 1`,
		`base64.decode(base64.encode(b'a')) == b'a' && [3, 1].sort() == [1, 3] && math.greatest(1, 2) == 2 && sets.contains([1, 2], [2])`,
		`'%s=%d'.format(['a', 1]) == 'a=1' && 'a,b'.split(',').join('-').upperAscii() == 'A-B'`,
		`regex.replace('ab', '(a)', r'\1\1') == 'aab' && regex.extract('ab', 'a(.)').value() == 'b' && regex.extractAll('a1b2', '[0-9]') == ['1', '2']`,
		`'a1b2'.find('[0-9]') == '1' && 'a1b2'.findAll('[0-9]', 1) == ['1'] && 'web'.matches('^' + object.metadata.name)`,
		`cidr('10.0.0.0/8').containsIP('10.1.1.1') && ip('::1').family() == 6 && url('https://a.example/b').getHost() == 'a.example'`,
		`quantity('1Gi').isGreaterThan(quantity('1e3')) && semver('v1.2', true).minor() == 2 && format.dns1123Label().validate('A').hasValue()`,
		`json.encode(object.metadata.labels).contains("web") && '%s'.format([object.metadata.labels]).contains("front")`,
		`[1, 2].sum() == 3 && [1, 2].isSorted() && jsonpatch.escapeKey('a/b') == 'a~1b'`,

		`resource.Get('v1', 'configmaps', 'bank', 'limits').data.containers == '9'`,
		`resource.get(resource.ToGVR('v1', 'ConfigMap'), 'shop', 'limits').data.team == 'web'`,
		`resource.List('v1', 'configmaps', '').items.size() == 4 && resource.list('v1', 'configmaps', '', {'use': 'limit'}).items.size() == 2`,
		`resource.List(resource.toGVR('v1', 'ConfigMap'), 'bank').items.size() == 2`,
		`resource.Post('authorization.k8s.io/v1', 'subjectaccessreviews', {'spec': {}}).status.allowed`,
		`cel.bind(c, resource.Get('v1', 'configmaps', 'shop', 'gone'), c == null && !has(c.data) && c.?data.?team.orValue('none') == 'none')`,
		`globalContext.Get('not-given') == null`,
		`globalContext.Get('zones').names == ['north'] && globalContext.get('zones', 'names') == ['north']`,
		`cel.bind(r, http.Get('https://a.example', {'Token': 't'}), r.statusCode == 201 && r.token == 't' && r.body.line == 'GET https://a.example')`,
		`cel.bind(r, http.Client('pem').Post('https://a.example', {'n': 1}), r.ca == 'pem' && r.sent == {'n': 1} && r.line.startsWith('POST'))`,
		`image.GetMetadata('web').config.architecture == 'arm64'`,

		`cel.bind(i, image('envoy'), [i.registry(), i.repository(), i.tag(), i.identifier()]) == ['index.docker.io', 'library/envoy', 'latest', 'latest']`,
		`cel.bind(i, parseImageReference('a.example:5/web:1@` + digest + `'), i.containsDigest() && i.tag() == '1' && i.digest() == i.identifier())`,
		`object.spec.containers.map(c, c.image).all(image, isImage(image) && image(image).tag() != '') && !isImage('Not One')`,
		`parseServiceAccount(request.userInfo.username).Name == 'deployer' && user.parseServiceAccount('alice').Namespace == ''`,
		`md5('a').startsWith('0cc175b9') && hash.sha1('a').startsWith('86f7e437') && sha256('a').startsWith('ca978112')`,
		`random().matches('^[0-9a-z]{8}$') && random.random('[a-c]{3}').matches('^[a-c]{3}$')`,
		`listObjToMap([{'k': 'a'}, {'k': 'b'}], [{'v': 1}, {}], 'k', 'v') == {'a': 1, 'b': null}`,
		`math.round(1.256, 2) == 1.26 && math.round(1234.5, -2) == 1200.0 && math.round(1.5) == 2.0 && math.round(dyn(1256), -1) == 1260.0`,
		`json.marshal({'b': [1], 'a': null}) == '{"a":null,"b":[1]}' && json.unmarshal('{"a":1}').a / 2.0 == 0.5 && yaml.parse('a: [yes]').a[0]`,
		`time.toCron(time.now()) == '20 10 5 3 2' && time.truncate(time.now(), duration('1h')) == timestamp('2030-03-05T10:00:00Z')`,
		`gzip.decompress(gzip.compress('abc')) == 'abc'`,
	}
}

func TestLibraries(t *testing.T) {
	for _, expression := range append(truths(), `x509.decode(`+encode(certificate(t))+`).Subject.CommonName == 'shop'`) {
		p := compile(t, "ValidatingPolicy", "p", checking(expression))
		if got := summary(validate(creating(t, pod), newCluster(t).env(), p)); got != "pass: success" {
			t.Errorf("%s\n%s", expression, got)
		}
	}
}

func TestLibraryErrors(t *testing.T) {
	for expression, want := range map[string]string{
		`object.nope.orValue(1)`:                                      "no such key: nope",
		`resource.Get('v1', 'configmaps', 'shop', 'gone').data`:       "no such key: data",
		`resource.Get('v1', 'configmaps', 'shop', '')`:                "resource.Get: the name is empty",
		`resource.Get('v1', 'configmaps', 'shop', '../a')`:            `resource.Get: "../a" is not a valid name in an API path`,
		`resource.Get('v1', 'configmaps', object.spec, 'a')`:          "no such overload: resource.Get",
		`resource.List('v1', 'configmaps', '', {'use': 'limit,a=b'})`: `resource.List: values[0][use]: Invalid value: "limit,a=b"`,
		`resource.Post('v1', 'pods/a/exec', 'shop', {})`:              `resource.Post: "pods/a/exec" is not a valid name in an API path`,
		`image('Not One')`:                    `image: could not parse reference "Not One"`,
		`listObjToMap([{}], [], 'k', 'v')`:    "listObjToMap: the lists have 1 and 0 elements",
		`gzip.decompress(b'plain text here')`: "gzip.decompress: gzip: invalid header",
		`json.marshal(quantity('1'))`:         "json.marshal: a value of type kubernetes.Quantity has no JSON form",
		`quantity('1e-2000000000')`:           "the quantity has too many digits",
	} {
		p := compile(t, "ValidatingPolicy", "p", checking("dyn("+expression+") == 1"))
		if got := summary(validate(creating(t, pod), newCluster(t).env(), p)); !strings.HasPrefix(got, "error: spec.validations[0].expression: "+want) {
			t.Errorf("%s\ngot  %s\nwant %s", expression, got, want)
		}
	}
}

func TestNamespacedLookups(t *testing.T) {
	const confined = `a namespaced policy is confined to its own namespace, "shop": it cannot `
	for expression, want := range map[string]string{
		`resource.Get('v1', 'configmaps', 'limits').data.containers == '2'`:                    "pass: success",
		`resource.List('v1', 'configmaps').items.size() == 2`:                                  "pass: success",
		`resource.List(resource.ToGVR('v1', 'ConfigMap'), {'use': 'limit'}).items.size() == 2`: "pass: success",
		`has(resource.Get('v1', 'namespaces', 'bank').spec)`:                                   confined + "read namespaces",
		`has(http.Get('https://a.example').body)`:                                              confined + "call other services",
		`has(globalContext.Get('zones').names)`:                                                confined + "read a GlobalContextEntry",
	} {
		p := compile(t, "NamespacedValidatingPolicy", "shop/p", checking(expression))
		if got := summary(validate(creating(t, pod), newCluster(t).env(), p)); !strings.HasSuffix(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", expression, got, want)
		}
	}

	c := newCluster(t)
	p := compile(t, "NamespacedValidatingPolicy", "shop/p", checking(`resource.Post('authorization.k8s.io/v1', 'localsubjectaccessreviews', {}).status.allowed`))
	expect(t, validate(creating(t, pod), c.env(), p), "pass: success")
	if diff := cmp.Diff([]string{"POST /apis/authorization.k8s.io/v1/namespaces/shop/localsubjectaccessreviews {}"}, c.calls); diff != "" {
		t.Error(diff)
	}
	expect(t, validate(creating(t, strings.Replace(pod, "namespace: shop", "namespace: bank", 1)), c.env(), p), "")
}

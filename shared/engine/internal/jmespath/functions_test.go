package jmespath

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var functionExamples = []example{
	{"abs(~-2~)", "2"}, {"abs('2')", "error: JMESPath function 'abs': invalid type for argument #1: expected number, got string"},
	{"avg(~[1, 2]~)", "1.5"}, {"ceil(~1.2~)", "2"}, {"floor(~-1.2~)", "-2"},
	{"contains('abc', 'b')", "true"}, {"contains('a1', ~1~)", "false"}, {`contains(~[{"a": 1}]~, ~{"a": 1.0}~)`, "true"},
	{"ends_with('ab', 'b')", "true"}, {"starts_with('ab', 'b')", "false"},
	{"join('-', ['a', 'b'])", `"a-b"`}, {"join('-', ~[1]~)", "error: expected all strings"},
	{"keys({b: 'x', a: 'y'})", `["a", "b"]`}, {"values({b: 'x', a: 'y'})", `["y", "x"]`},
	{"length('né')", "2"}, {"length(nothing)", "error: got null"},
	{`map(&a, ~[{"a": 1}, {}]~)`, "[1, null]"},
	{"max(~[1, 2.5]~)", "2.5"}, {"min(['b', 'a'])", `"a"`}, {"max(~[]~)", "null"}, {"max(['a', ~1~])", "error: all numbers or all strings"},
	{"max_by(['a', 'bb', 'cc'], &length(@))", `"bb"`}, {"min_by(['bb', 'a'], &length(@))", `"a"`},
	{"merge({a: 'x', b: 'x'}, {b: 'y'})", `{"a": "x", "b": "y"}`}, {"merge(~{}~, nothing)", "error: argument #2"},
	{"not_null(nothing, '', 'a')", `""`}, {"reverse('né')", `"én"`}, {"reverse(~[1, 2]~)", "[2, 1]"},
	{"sort(~[2, 1.5]~)", "[1.5, 2]"}, {"sort_by(['bb', 'c', 'a'], &length(@))", `["c", "a", "bb"]`},
	{"to_array('a')", `["a"]`}, {"to_number('1e3')", "1000"}, {"to_number('1Gi')", "null"}, {"type(~1~)", `"number"`},
	{"to_string({b: ~1000000.0~, a: '<'})", `"{\"a\":\"\\u003c\",\"b\":1000000}"`},

	{"compare('a', 'b')", "-1"}, {"equal_fold('Go', 'gO')", "true"},
	{"replace('aaa', 'a', 'b', ~2~)", `"bba"`}, {"replace('aaa', 'a', 'b', ~-1~)", `"bbb"`}, {"replace_all('ab', '', '-')", `"-a-b-"`},
	{"to_upper('é')", `"É"`}, {"to_lower('É')", `"é"`}, {"trim('abcba', 'ab')", `"c"`}, {"trim_prefix('aab', 'a')", `"ab"`},
	{"split('a,,b', ',')", `["a", "", "b"]`}, {"split('', ',')", `[""]`}, {"split('né', '')", `["n", "é"]`},
	{"truncate('héllo', ~2~)", `"hé"`}, {"truncate('a', ~-1~)", `""`}, {"truncate('a', ~5~)", `"a"`},
	{"to_boolean('TRUE')", "true"}, {"to_boolean('yes')", "error: neither true nor false"},
	{"path_canonicalize('/a//b/../c/')", `"/a/c"`}, {"path_canonicalize('')", `""`},
	{"pattern_match('a*/?', 'ab/c')", "true"}, {"pattern_match('12345678?', ~123456789~)", "true"},
	{"semver_compare('1.2.3', '>=1.2.0 <2.0.0 || 3.x')", "true"}, {"semver_compare('v1.2.3', '>1.0.0')", "error: not a version"},
	{"semver_compare('1.2.3', '^1.0.0')", "error: Could not parse"}, {"semver_compare('1.0.0', '>2.0.0 || || >3.0.0')", "error: not a range"},
	{`regex_match('^\d+$', ~12~)`, "true"}, {"regex_match(to_lower('^A'), 'ba')", "false"},
	{"regex_match('(', 'a')", "error: missing closing )"}, {"regex_match(~1~, 'a')", "error: expected string"}, {"'a' || regex_match('(', 'a')", `"a"`},
	{`regex_replace_all('(\d)', 'a1b2', '<${1}>')`, `"a<1>b<2>"`}, {"regex_replace_all('x*', 'abcdefghijk', '-')", `"-a-b-c-d-e-f-g-h-i-j-k-"`},
	{`regex_replace_all_literal('(\d)', ~1.5~, '$1')`, `"$1.$1"`},
	{"random('^(ab){2}$')", `"abab"`}, {"random('')", "error: no pattern"},

	{"items({b: 'x', a: 'y'}, 'k', 'v')", `[{"k": "a", "v": "y"}, {"k": "b", "v": "x"}]`}, {"items(['x'], 'k', 'v')", `[{"k": 0, "v": "x"}]`},
	{"label_match({a: 'x'}, {a: 'x', b: 'y'})", "true"}, {"label_match({a: '*'}, {a: 'x'})", "false"}, {"label_match(~{}~, ~{}~)", "true"},
	{"lookup({a: 'x'}, 'a')", `"x"`}, {"lookup({a: 'x'}, 'b')", "null"}, {"lookup(['x'], ~0~)", `"x"`}, {"lookup(['x'], ~-1~)", "null"},
	{"lookup(['x'], '0')", "error: expected number"}, {"lookup(['x'], ~0.5~)", "error: whole number"}, {"lookup(~{}~, ~0~)", "error: expected string"},
	{"object_from_lists(['a', ~1~], ['x'])", `{"a": "x", "1": null}`}, {"object_from_lists(~[null]~, ~[]~)", "error: of type null"},

	{"add(~1~, ~2.5~)", "3.5"}, {"add('1Gi', '512Mi')", `"1536Mi"`}, {"add('1h', '90s')", `"1h1m30s"`}, {"add('1', '2')", `"3"`},
	{"add('1h', '5m')", "error: types mismatch"}, {"add('1', ~1~)", "error: types mismatch"}, {"add('x', ~1~)", "error: invalid operands"},
	{"add('1e999999999', '1')", "error: invalid operands"},
	{"subtract(~1~, ~3~)", "-2"}, {"subtract('1', '100m')", `"900m"`}, {"subtract('1h', '2h')", `"-1h0m0s"`},
	{"multiply(~2~, ~1.5~)", "3"}, {"multiply(~1.5~, '1Gi')", `"1536Mi"`}, {"multiply('1h', ~0.5~)", `"30m0s"`}, {"multiply('1', '1')", "error: types mismatch"},
	{"divide(~1~, ~4~)", "0.25"}, {"divide('1Gi', '512Mi')", "2"}, {"divide('10', ~3~)", `"3"`}, {"divide('1h', ~4~)", `"15m0s"`}, {"divide('1h', '90s')", "40"},
	{"divide(~1~, ~0~)", "error: zero divisor"}, {"divide(~1~, '1')", "error: types mismatch"},
	{"modulo(~-7~, ~3~)", "-1"}, {"modulo('1536Mi', '1Gi')", `"512Mi"`}, {"modulo('1h', '25m0s')", `"10m0s"`},
	{"modulo(~2.5~, ~2~)", "error: non-integer"}, {"modulo('1h', '0s')", "error: zero divisor"},
	{"sum(~[1, 2]~)", "3"}, {"sum(['100m', '1', '250m'])", `"1350m"`}, {"sum(~[]~)", "error: at least one element"},
	{"round(~1.256~, ~2~)", "1.26"}, {"round(~-2.5~, ~0~)", "-3"}, {"round(~1~, ~-1~)", "error: whole number"},

	{"base64_encode('a')", `"YQ=="`}, {"base64_decode('YQ==')", `"a"`}, {"base64_decode('YQ')", "error: illegal base64"},
	{"md5('a')", `"0cc175b9c0f1b6a831c399e269772661"`}, {"sha1('a')", `"86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"`},
	{"sha256('a')", `"ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"`},
	{`parse_json('{"a": [1]}').a`, "[1]"}, {"parse_json('{} x')", "error: invalid character"},
	{"parse_yaml('{a: &x yes, b: *x}')", `{"a": true, "b": true}`}, {"parse_yaml('')", "null"}, {"parse_yaml('[')", "error: yaml"},
	{"x509_decode('text')", "error: failed to decode PEM"},

	{"image_normalize('nginx')", `"docker.io/nginx:latest"`}, {"image_normalize('localhost:5000/a:1')", `"localhost:5000/a:1"`},
	{"image_normalize('a/b:1@sha256:" + strings.Repeat("0", 64) + "')", `"docker.io/a/b:1@sha256:` + strings.Repeat("0", 64) + `"`},
	{"image_normalize('a b')", "error: bad image"},
	{"is_external_url('https://public.example:8443/a')", "true"}, {"is_external_url('http://mixed.example')", "false"},
	{"is_external_url('http://[::ffff:127.0.0.1]')", "false"}, {"is_external_url('http://other.example')", "error: no such host"},
	{"is_external_url('/a')", "error: no host"},

	{"time_now()", `"2030-05-06T07:08:09+02:00"`}, {"time_now_utc()", `"2030-05-06T05:08:09Z"`},
	{"time_since('', '2030-05-06T05:00:00Z', '')", `"8m9s"`}, {"time_since('2006-01-02', '2030-01-01', '2030-01-02')", `"24h0m0s"`},
	{"time_add('2030-01-01T00:00:00-07:00', '-90m')", `"2029-12-31T22:30:00-07:00"`}, {"time_add('2030-01-01T00:00:00Z', '1d')", "error: unknown unit"},
	{"time_parse('Jan 2 2006', 'May 6 2030')", `"2030-05-06T00:00:00Z"`}, {"time_parse('1', '86400')", `"1970-01-02T00:00:00Z"`},
	{"time_to_cron('2030-05-06T07:08:09+02:00')", `"8 7 6 5 1"`}, {"time_utc('2030-01-01T00:00:00+01:00')", `"2029-12-31T23:00:00Z"`},
	{"time_utc('2030-01-01')", "error: cannot parse"}, {"time_truncate('2030-01-01T17:37:00Z', '2h')", `"2030-01-01T16:00:00Z"`},
	{"time_diff('2030-01-01T01:00:00Z', '2030-01-01T00:00:00Z')", `"-1h0m0s"`},
	{"time_before('2030-01-01T00:00:00Z', time_now())", "true"}, {"time_after(time_now(), time_now_utc())", "false"},
	{"time_between(time_now(), '2030-01-01T00:00:00Z', '2031-01-01T00:00:00Z')", "true"}, {"time_between(time_now(), time_now(), '2031-01-01T00:00:00Z')", "false"},
}

func TestFunctions(t *testing.T) {
	checkExamples(t, map[string]any{}, functionExamples)
	for name := range functions {
		if !slices.ContainsFunc(functionExamples, func(e example) bool { return strings.HasPrefix(e.source, name+"(") }) {
			t.Errorf("%s has no example", name)
		}
	}
}

func TestFunctionsDoNotMisread(t *testing.T) {
	checkExamples(t, decode(t, `{"rules": [{"urls": ["/a"]}, {"resources": ["secrets"], "verbs": ["get"]}]}`), []example{
		{"semver_compare('3.1', '<2.0.0')", "error: not a version"},
		{"['3.0.0', 'next'][?semver_compare(@, '>2.0.0')][]", "error: not a version"},
		{"parse_json('[1')[]", "error: unexpected end"}, {"parse_json(lost || '')[]", "null"}, {"keys(lost)[]", "null"},
		{"rules[?contains(resources, 'secrets')].verbs[]", `["get"]`}, {"rules[].sort(verbs)[]", `["get"]`},
		{"time_parse('20060102', '20310607')", `"2031-06-07T00:00:00Z"`}, {"time_parse('1720061234', '60')", `"1970-01-01T00:01:00Z"`},
		{"time_parse('2006 MST', '2031 PST')", "error: time zone"}, {"time_parse('2006 MST', '2031 GMT')", `"2031-01-01T00:00:00Z"`},
		{"is_external_url('http://[fe80::1]')", "false"}, {"is_external_url('http://0.0.0.0')", "false"},
		{"to_number('NaN')", "null"}, {"to_number('9007199254740993') == to_number('9007199254740992')", "false"},
		{"avg(~[]~)", "null"}, {"round(~1.5~, ~400~)", "1.5"},
		{"divide('700m', '100m')", "7"}, {"divide('1', ~2~)", `"500m"`},
		{"add('2000000h', '2000000h')", "error: out of range"}, {"multiply('2000000h', ~2~)", "error: out of range"},
		{"multiply(~1e308~, ~10~)", "error: out of range"},
	})
}

func TestRuntimeSettings(t *testing.T) {
	rt := newRuntime()
	rt.DefaultRegistry, rt.ResolveHost = "registry.example", nil
	if got, err := mustCompile(t, "image_normalize('a/b')").Eval(rt, nil); got != "registry.example/a/b:latest" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := mustCompile(t, "is_external_url('http://public.example')").Eval(rt, nil); err == nil || !strings.Contains(err.Error(), "not enabled") {
		t.Errorf("without a resolver, got %v", err)
	}
}

func TestLiteralRegexpIsCompiledOnce(t *testing.T) {
	// Compiling is charged in bytes, and none are left.
	rt := newRuntime()
	if err := rt.Budget.Alloc(32 << 20); err != nil {
		t.Fatal(err)
	}
	if got, err := mustCompile(t, "regex_match('^[a-z]{1,63}$', 'a')").Eval(rt, nil); got != true {
		t.Errorf("a literal: got %v, %v", got, err)
	}
	if _, err := mustCompile(t, "regex_match(@, 'a')").Eval(rt, "a"); err == nil {
		t.Error("a computed expression was free")
	}
}

func TestRandomMatchesItsPattern(t *testing.T) {
	e := mustCompile(t, "random(@)")
	for _, pattern := range []string{`[0-9a-z]{16}`, `(ab|c\d)+-x?[^a-y]{2,4}`, `\w*\..{3}[α-ω]`} {
		whole, seen := regexp.MustCompile("^(?:"+pattern+")$"), map[any]bool{}
		for range 20 {
			got, err := e.Eval(newRuntime(), pattern)
			if s, _ := got.(string); err != nil || !whole.MatchString(s) {
				t.Fatalf("%s: got %q, %v", pattern, got, err)
			}
			seen[got] = true
		}
		if len(seen) < 10 {
			t.Errorf("%s gave only %d different strings", pattern, len(seen))
		}
	}
}

func TestX509Decode(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	subject := pkix.Name{CommonName: "app"}
	template := &x509.Certificate{
		SerialNumber: big.NewInt(7), Subject: subject, DNSNames: []string{"app.example"}, NotAfter: time.Date(2031, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	if err != nil {
		t.Fatal(err)
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, key)
	if err != nil {
		t.Fatal(err)
	}
	block := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	publicKey := `{"E": 65537, "N": "` + key.N.String() + `"}`
	checkExamples(t, map[string]any{
		"certificate": block("CERTIFICATE", certificate), "request": block("CERTIFICATE REQUEST", request), "cut": block("CERTIFICATE", certificate[:50]),
	}, []example{
		{"x509_decode(certificate).[Subject.CommonName, SerialNumber, DNSNames, NotAfter, IsCA]", `["app", 7, ["app.example"], "2031-01-01T00:00:00Z", false]`},
		{"x509_decode(certificate).PublicKey", publicKey},
		{"x509_decode(request).[Subject.CommonName, PublicKey]", `["app", ` + publicKey + "]"},
		{"x509_decode(cut)", "error: malformed certificate"},
	})
}

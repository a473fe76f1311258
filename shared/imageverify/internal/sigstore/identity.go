package sigstore

import (
	"cmp"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sigstore/sigstore/pkg/cryptoutils"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// Fulcio's extensions are numbered under fulcioOID. Up to lastRawExtension they hold bare text, and later ones DER.
const (
	fulcioOID        = "1.3.6.1.4.1.57264.1."
	oldIssuerOID     = fulcioOID + "1"
	issuerOID        = fulcioOID + "8"
	lastRawExtension = 6
)

// extensionNames are in the order of their numbers, from 1.
func extensionNames() []string {
	return []string{
		"oidcIssuer", "githubWorkflowTrigger", "githubWorkflowSha", "githubWorkflowName", "githubWorkflowRepository", "githubWorkflowRef",
		"otherName", "issuer", "buildSignerURI", "buildSignerDigest", "runnerEnvironment", "sourceRepositoryURI", "sourceRepositoryDigest",
		"sourceRepositoryRef", "sourceRepositoryIdentifier", "sourceRepositoryOwnerURI", "sourceRepositoryOwnerIdentifier", "buildConfigURI",
		"buildConfigDigest", "buildTrigger", "runInvocationURI", "sourceRepositoryVisibilityAtSigning",
	}
}

// identities is whom a keyless attestor accepts.
type identities struct {
	anyOf      []identity
	extensions []extension
}

type identity struct{ subject, issuer pattern }

type extension struct{ name, oid, want string }

// pattern matches if both its text and its expression do. Either may be missing.
type pattern struct {
	text       string
	wildcards  bool
	expression *regexp.Regexp
}

func compilePattern(text, expression string, wildcards bool) (p pattern, err error) {
	p = pattern{text: text, wildcards: wildcards}
	if expression != "" {
		p.expression, err = regexp.Compile(expression)
	}
	return p, err
}

func (p pattern) matches(value string) bool {
	textMatches := p.text == "" || p.text == value || p.wildcards && wildcard.Match(p.text, value)
	return textMatches && (p.expression == nil || p.expression.MatchString(value))
}

func (p pattern) String() string {
	if p.expression == nil {
		return p.text
	}
	return strings.TrimPrefix(p.text+" and "+p.expression.String(), " and ")
}

func compileIdentities(attestor *policy.KeylessAttestor) (*identities, error) {
	isEmpty := func(i policy.Identity) bool { return i.Subject+i.SubjectRegExp+i.Issuer+i.IssuerRegExp == "" }
	if len(attestor.Identities) == 0 || slices.ContainsFunc(attestor.Identities, isEmpty) {
		return nil, errors.New("a keyless attestor needs a subject or an issuer, or it would accept anyone")
	}
	compiled := &identities{}
	for _, written := range attestor.Identities {
		subject, subjectErr := compilePattern(written.Subject, written.SubjectRegExp, written.Wildcards)
		issuer, issuerErr := compilePattern(written.Issuer, written.IssuerRegExp, written.Wildcards)
		if err := cmp.Or(subjectErr, issuerErr); err != nil {
			return nil, err
		}
		compiled.anyOf = append(compiled.anyOf, identity{subject, issuer})
	}
	for _, name := range slices.Sorted(maps.Keys(attestor.Extensions)) {
		oid := name
		if at := slices.IndexFunc(extensionNames(), func(known string) bool { return strings.EqualFold(known, name) }); at >= 0 {
			oid = fulcioOID + strconv.Itoa(at+1)
		} else if _, err := x509.ParseOID(name); err != nil {
			return nil, fmt.Errorf("the extension %.100q is neither an OID nor a known name", name)
		}
		compiled.extensions = append(compiled.extensions, extension{name, oid, attestor.Extensions[name]})
	}
	return compiled, nil
}

func (i *identities) check(certificate *x509.Certificate) error {
	subjects := cryptoutils.GetSubjectAlternateNames(certificate)
	if len(subjects) == 0 {
		return errors.New("the certificate names no subject")
	}
	issuer, _ := extensionOf(certificate, issuerOID)
	var mismatch error
	for _, wanted := range i.anyOf {
		switch {
		case !slices.ContainsFunc(subjects, wanted.subject.matches):
			mismatch = cmp.Or(mismatch, fmt.Errorf("subject mismatch: expected %s, received %s", wanted.subject, strings.Join(subjects, ", ")))
		case !wanted.issuer.matches(issuer):
			mismatch = fmt.Errorf("issuer mismatch: expected %s, received %s", wanted.issuer, issuer)
		default:
			return i.checkExtensions(certificate)
		}
	}
	return mismatch
}

func (i *identities) checkExtensions(certificate *x509.Certificate) error {
	for _, wanted := range i.extensions {
		value, found := extensionOf(certificate, wanted.oid)
		if !found {
			return fmt.Errorf("extension mismatch: the certificate has no %s", wanted.name)
		}
		if !wildcard.Match(wanted.want, value) {
			return fmt.Errorf("extension mismatch: expected %s for key %s, received %s", wanted.want, wanted.name, value)
		}
	}
	return nil
}

// extensionOf treats the issuer's two extensions as one.
func extensionOf(certificate *x509.Certificate, oid string) (string, bool) {
	oids := []string{oid}
	if oid == issuerOID || oid == oldIssuerOID {
		oids = []string{issuerOID, oldIssuerOID}
	}
	for _, oid := range oids {
		for _, held := range certificate.Extensions {
			if held.Id.String() != oid {
				continue
			}
			var text string
			isRaw := strings.HasPrefix(oid, fulcioOID) && held.Id[len(held.Id)-1] <= lastRawExtension
			if rest, err := asn1.Unmarshal(held.Value, &text); isRaw || err != nil || len(rest) > 0 {
				text = string(held.Value)
			}
			return text, true
		}
	}
	return "", false
}

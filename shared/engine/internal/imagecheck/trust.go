package imagecheck

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp/syntax"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

var (
	// ErrNoIdentity refuses a keyless attestor that would accept anyone who can get a certificate.
	ErrNoIdentity = errors.New("a subject or an issuer is needed, or anyone's certificate would do")

	errNotAKey = errors.New("expected PEM public keys, k8s://NAMESPACE/NAME, or a reference that starts with awskms://, " +
		"gcpkms://, azurekms:// or hashivault://; a key is never read from a file or a URL")
)

// Keys reads PEM, which may hold several keys, or a reference to one key. Its error does not quote the text.
func Keys(text string) (keys []policy.KeyAttestor, err error) {
	const begin, end = "-----BEGIN ", "-----END "
	text = strings.TrimSpace(text)
	switch scheme, rest, _ := strings.Cut(text, "://"); {
	case strings.Contains(text, begin):
	case scheme == "k8s":
		secret, err := Secret(rest)
		return []policy.KeyAttestor{{Secret: &secret}}, err
	case rest != "" && slices.Contains([]string{"awskms", "gcpkms", "azurekms", "hashivault"}, scheme):
		return []policy.KeyAttestor{{KMS: text}}, nil
	default:
		return nil, errNotAKey
	}
	for _, block := range strings.Split(text, begin)[1:] {
		body, rest, _ := strings.Cut(block, end)
		label, _, complete := strings.Cut(rest, "-----")
		if !complete {
			return nil, errors.New("a PEM block has no END line")
		}
		// A key that was pasted into YAML can have indented lines.
		var key strings.Builder
		for line := range strings.Lines(begin + body + end + label + "-----") {
			key.WriteString(strings.TrimSpace(line) + "\n")
		}
		keys = append(keys, policy.KeyAttestor{PEM: key.String()})
	}
	return keys, nil
}

// Secret reads NAME or NAMESPACE/NAME.
func Secret(text string) (policy.SecretName, error) {
	secret := policy.SecretName{Name: text}
	if namespace, name, found := strings.Cut(text, "/"); found {
		secret = policy.SecretName{Namespace: namespace, Name: name}
	}
	if len(validation.IsDNS1123Subdomain(secret.Name)) > 0 || secret.Namespace != "" && len(validation.IsDNS1123Label(secret.Namespace)) > 0 {
		return secret, fmt.Errorf("%.100q is not the name of a Secret", text)
	}
	return secret, nil
}

// CheckProvider refuses an unknown way to log in.
func CheckProvider(name string) error {
	return oneOf(name, "default", "amazon", "azure", "google", "github")
}

// CheckAlgorithm refuses an unknown hash. Empty text is the default.
func CheckAlgorithm(name string) error {
	return oneOf(cmp.Or(name, "sha256"), "sha224", "sha256", "sha384", "sha512")
}

func oneOf(name string, known ...string) error {
	if !slices.Contains(known, name) {
		return fmt.Errorf("%.64q is none of %s", name, strings.Join(known, ", "))
	}
	return nil
}

// CheckRegExp refuses what the verifier could not compile.
func CheckRegExp(text string) error {
	_, err := syntax.Parse(text, syntax.Perl)
	return err
}

// AddressesOf says how far to trust the hosts in some URLs or repositories, as a cluster-wide policy wrote them.
func AddressesOf(written ...string) policy.Addresses {
	for _, text := range written {
		start, _, hasVariable := strings.Cut(text, "{{")
		if _, rest, found := strings.Cut(start, "://"); found {
			start = rest
		}
		if hasVariable && !strings.Contains(start, "/") {
			return policy.PublicAddresses
		}
	}
	return policy.AnyAddress
}

// Statement decodes a signed statement, and charges for it.
func Statement(b *budget.Budget, raw json.RawMessage) (any, error) {
	const bytesPerStep = 16
	if err := cmp.Or(b.Alloc(len(raw)), b.Step(len(raw)/bytesPerStep)); err != nil {
		return nil, err
	}
	return jsonops.Decode(raw)
}

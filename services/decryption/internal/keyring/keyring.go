// Package keyring finds a parent's private key, and unlocks each distinct key once.
//
// It is safe for concurrent use. One key is unlocked at a time, which bounds the memory of key derivation;
// parents whose key is open already do not wait for that.
package keyring

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/lru"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/problem"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/scope"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/track"
	"github.com/plimsoll-io/plimsoll/shared/encryption/envelope"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// signersEntry, beside a key in its Secret, holds the public keys that must have signed what it decrypts.
	signersEntry = "trusted-signers"

	keptKeys   = 64
	keptValues = 64
	// A larger value is read for each pass.
	keptValueBytes = 32 << 10
)

// Getter reads an object from the API server.
type Getter interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
}

// Config is what a Keyring needs.
type Config struct {
	Client Getter
	// Signers, if set, must have signed every message.
	Signers *envelope.Signers
	// MaxMemory bounds key derivation, in bytes.
	MaxMemory int64
	Metrics   prometheus.Registerer
}

// Keyring holds the keys that were used last.
type Keyring struct {
	config  Config
	unlocks prometheus.Counter
	values  *lru.Cache // razee.SecretKey to value
	keys    *lru.Cache // digests of the inputs to outcome

	unlocking sync.Mutex
}

// Key is an unlocked key, and the sets that the signer of its messages must be in.
type Key struct {
	*envelope.Key
	Signers []*envelope.Signers
}

// value is one version of one entry of a Secret.
type value struct {
	version       string
	data, signers []byte
	signed        bool // an empty entry of signers is a mistake, not a permission
}

// A failure is kept too: a wrong passphrase costs as much as the right one.
type outcome struct {
	key     Key
	failure *problem.Error
}

// New returns an empty keyring.
func New(config Config) *Keyring {
	return &Keyring{
		config: config, values: lru.New(keptValues), keys: lru.New(keptKeys),
		unlocks: promauto.With(config.Metrics).NewCounter(prometheus.CounterOpts{
			Name: "plimsoll_decryption_key_unlocks_total", Help: "Times that a key was parsed and unlocked rather than reused.",
		}),
	}
}

// Open returns the key that auth describes, and marks the Secrets that it comes from.
func (k *Keyring) Open(ctx context.Context, auth razee.Auth, scope scope.Scope, marks *track.Pass) (Key, *problem.Error) {
	if (auth.PrivateKey == "") == (auth.PrivateKeyRef == razee.Reference{}) {
		return Key{}, problem.New(problem.KeyInvalid, "Failed to read privateKey: spec.auth needs exactly one of privateKey and privateKeyRef")
	}
	key, failure := k.load(ctx, auth.PrivateKey, auth.PrivateKeyRef, scope, marks)
	if failure != nil {
		return Key{}, failure.While("Failed to read privateKey")
	}
	passphrase, failure := k.load(ctx, auth.Passphrase, auth.PassphraseRef, scope, marks)
	if failure != nil {
		return Key{}, failure.While("Failed to read passphrase")
	}
	type inputs struct {
		key, passphrase, signers [sha256.Size]byte
		signed                   bool
	}
	id := inputs{sha256.Sum256(key.data), sha256.Sum256(passphrase.data), sha256.Sum256(key.signers), key.signed}
	result, found := recall[outcome](k.keys, id)
	if !found {
		k.unlocking.Lock()
		defer k.unlocking.Unlock()
		result, found = recall[outcome](k.keys, id)
		if !found {
			result.key, result.failure = k.unlock(key, passphrase.data)
			k.keys.Add(id, result)
		}
	}
	return result.key, result.failure
}

func recall[T any](cache *lru.Cache, key lru.Key) (T, bool) {
	kept, _ := cache.Get(key)
	typed, found := kept.(T)
	return typed, found
}

func (k *Keyring) unlock(source value, passphrase []byte) (key Key, _ *problem.Error) {
	k.unlocks.Inc()
	if k.config.Signers != nil {
		key.Signers = append(key.Signers, k.config.Signers)
	}
	if source.signed {
		signers, err := envelope.ParseSigners(source.signers)
		if err != nil {
			return Key{}, problem.New(problem.KeyInvalid, "Failed to read %s in the key's Secret: %v", signersEntry, err)
		}
		key.Signers = append(key.Signers, signers)
	}
	var err error
	key.Key, err = envelope.Unlock(source.data, passphrase, k.config.MaxMemory)
	switch {
	case errors.Is(err, envelope.ErrPassphrase), errors.Is(err, envelope.ErrNoPassphrase):
		return Key{}, problem.New(problem.WrongPassphrase, "Failed to decrypt privateKey: %v", err)
	case errors.Is(err, envelope.ErrCostly):
		return Key{}, problem.New(problem.LimitExceeded, "Failed to decrypt privateKey: %v; see --max-key-derivation-bytes", err)
	case err != nil:
		return Key{}, problem.New(problem.KeyInvalid, "Failed to read privateKey: %v", err)
	}
	return key, nil
}

func (k *Keyring) load(ctx context.Context, inline string, reference razee.Reference, scope scope.Scope, marks *track.Pass) (value, *problem.Error) {
	if inline != "" || reference == (razee.Reference{}) {
		data, err := razee.Decode(inline)
		if err != nil {
			return value{}, problem.New(problem.KeyInvalid, "%v", err)
		}
		return value{data: data}, nil
	}
	entry := reference.ValueFrom.SecretKeyRef
	entry.Namespace = cmp.Or(entry.Namespace, scope.Namespace)
	if len(validation.IsDNS1123Label(entry.Namespace))+len(validation.IsDNS1123Subdomain(entry.Name))+len(validation.IsConfigMapKey(entry.Key)) > 0 {
		return value{}, problem.New(problem.KeyInvalid, "secretKeyRef has a namespace, name or key that no Secret can have")
	}
	ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: entry.Namespace, Name: entry.Name}
	if failure := scope.Check(ref); failure != nil {
		return value{}, failure
	}
	return k.read(ctx, ref, entry, scope, marks.Input(ref))
}

func (k *Keyring) read(ctx context.Context, ref kube.Ref, entry razee.SecretKey, scope scope.Scope, mark *track.Mark) (value, *problem.Error) {
	// An impersonated user's right to the Secret is the API server's to check, each time.
	if kept, found := recall[value](k.values, entry); found && scope.User == "" && mark.Is(kept.version) {
		mark.Saw(kept.version)
		return kept, nil
	}
	var secret struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Data     map[string][]byte `json:"data"`
	}
	k.values.Remove(entry)
	switch err := k.config.Client.Get(scope.Acting(ctx), ref, &secret); {
	case err == nil:
		mark.Saw(secret.Metadata.ResourceVersion)
	case !apierrors.IsNotFound(err):
		return value{}, problem.Of(err).While("Secret %s/%s", ref.Namespace, ref.Name)
	}
	data, found := secret.Data[entry.Key]
	if !found {
		return value{}, problem.New(problem.KeyNotFound, "there is no Secret %s/%s with the entry %s", ref.Namespace, ref.Name, entry.Key)
	}
	v := value{version: secret.Metadata.ResourceVersion, data: data}
	v.signers, v.signed = secret.Data[signersEntry]
	if scope.User == "" && len(v.data)+len(v.signers) <= keptValueBytes {
		k.values.Add(entry, v)
	}
	return v, nil
}

package login

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const keyName = "cosign.pub"

// Secrets reads Secrets.
type Secrets interface {
	Secret(ctx context.Context, namespace, name string) (map[string][]byte, error)
}

// secret is the part of a Secret or a file that is of use here. The rest, such as a private key, is not kept.
type secret struct {
	entries []entry
	// noEntries says why it is no pull Secret.
	noEntries error
	key       string
}

// locate fills in the namespace. It is the one place that keeps a namespaced policy, the tenant, to its own.
func (r *Resolver) locate(name policy.SecretName, tenant string) (policy.SecretName, error) {
	name.Namespace = cmp.Or(name.Namespace, tenant, r.config.Namespace)
	if tenant != "" && name.Namespace != tenant {
		return name, fmt.Errorf("a policy in the namespace %s may not read it", tenant)
	}
	return name, nil
}

// secret's error does not wrap policy.ErrNotFound, which would say that the image is missing.
func (r *Resolver) secret(ctx context.Context, name policy.SecretName, tenant string) (found secret, err error) {
	name, err = r.locate(name, tenant)
	if err == nil {
		found, err = r.secrets.Get(ctx, memo.KeyOf(name.Namespace, name.Name), nil, func(ctx context.Context) (memo.Loaded[secret], error) {
			return r.readSecret(ctx, name)
		})
	}
	if err != nil {
		return found, fmt.Errorf("the Secret %.63s/%.253s: %s", name.Namespace, name.Name, err.Error())
	}
	return found, nil
}

func (r *Resolver) readSecret(ctx context.Context, name policy.SecretName) (loaded memo.Loaded[secret], err error) {
	if r.config.Secrets == nil {
		return loaded, errors.New("no cluster is at hand")
	}
	isValid := len(validation.IsDNS1123Subdomain(name.Name)) == 0 && (name.Namespace == "" || len(validation.IsDNS1123Label(name.Namespace)) == 0)
	if !isValid {
		return loaded, errors.New("the name is not valid")
	}
	data, err := r.config.Secrets.Secret(ctx, name.Namespace, name.Name)
	if err != nil {
		return loaded, err
	}
	found := secret{key: string(data[keyName]), noEntries: errors.New("has no .dockerconfigjson")}
	config, modern := data[".dockerconfigjson"]
	if !modern {
		config = data[".dockercfg"]
	}
	if config != nil {
		found.entries, found.noEntries = parseConfig(config, !modern)
	}
	return remember(found, len(config)), nil
}

func remember(found secret, configBytes int) memo.Loaded[secret] {
	return memo.Loaded[secret]{Value: found, Bytes: int64(configBytes + 128*len(found.entries) + len(found.key)), Lifetime: memo.Briefly}
}

func (r *Resolver) pullSecret(ctx context.Context, name policy.SecretName, tenant string) ([]entry, error) {
	found, err := r.secret(ctx, name, tenant)
	if err == nil && found.noEntries != nil {
		err = fmt.Errorf("the Secret %s %w", name.Name, found.noEntries)
	}
	return found.entries, err
}

// PublicKey returns a Secret's cosign.pub. The tenant is the namespace of a namespaced policy.
func (r *Resolver) PublicKey(ctx context.Context, name policy.SecretName, tenant string) (string, error) {
	found, err := r.secret(ctx, name, tenant)
	if err == nil && found.key == "" {
		err = fmt.Errorf("the Secret %s has no %s", name.Name, keyName)
	}
	return found.key, err
}

func (r *Resolver) configFile(ctx context.Context) ([]entry, error) {
	found, err := r.secrets.Get(ctx, memo.Key{}, nil, func(context.Context) (memo.Loaded[secret], error) { return readFile(r.config.ConfigFile) })
	return found.entries, err
}

func readFile(name string) (loaded memo.Loaded[secret], err error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return loaded, fmt.Errorf("--lookup-registry-config: %w", err)
	}
	entries, err := parseConfig(data, false)
	if err != nil {
		return loaded, fmt.Errorf("--lookup-registry-config: %s %w", name, err)
	}
	return remember(secret{entries: entries}, len(data)), nil
}

package imageverify

import (
	"crypto"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/theupdateframework/go-tuf/v2/metadata"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/trust"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// tufRepository has one key for all roles.
type tufRepository struct {
	url, firstRoot string
	signer         signature.Signer
	files          sync.Map
	isDown         atomic.Bool
	requests       journal
}

func (r *rig) startTUF(trusted *instance) *tufRepository {
	repository := &tufRepository{}
	repository.firstRoot = repository.rotate(1)
	repository.publish(1, trusted)
	repository.url = r.serve(func(w http.ResponseWriter, request *http.Request) {
		repository.requests.add(request.URL.Path)
		data, found := repository.files.Load(request.URL.Path)
		switch {
		case repository.isDown.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		default:
			must(w.Write(data.([]byte)))
		}
	}).URL
	return repository
}

func store[T metadata.Roles](repository *tufRepository, name string, document *metadata.Metadata[T]) []byte {
	must(document.Sign(repository.signer))
	data := must(document.ToBytes(false))
	repository.files.Store(name, data)
	return data
}

func (t *tufRepository) rotate(version int64) string {
	key, root := imagetest.NewKey(), metadata.Root(time.Now().Add(24*time.Hour))
	root.Signed.Version = version
	for _, role := range []string{"root", "targets", "snapshot", "timestamp"} {
		must(0, root.Signed.AddKey(must(metadata.KeyFromPublicKey(key.Private.Public())), role))
	}
	if t.signer != nil {
		must(root.Sign(t.signer))
	}
	t.signer = must(signature.LoadSigner(key.Private, crypto.SHA256))
	return string(store(t, fmt.Sprintf("/%d.root.json", version), root))
}

func (t *tufRepository) publish(version int64, trusted *instance) {
	expires, data := time.Now().Add(24*time.Hour), []byte(trusted.trustedRoot())
	targets, snapshot, timestamp := metadata.Targets(expires), metadata.Snapshot(expires), metadata.Timestamp(expires)
	targets.Signed.Version, snapshot.Signed.Version, timestamp.Signed.Version = version, version, version
	target := must(metadata.TargetFile().FromBytes("trusted_root.json", data, "sha256"))
	targets.Signed.Targets["trusted_root.json"] = target
	snapshot.Signed.Meta["targets.json"], timestamp.Signed.Meta["snapshot.json"] = metadata.MetaFile(version), metadata.MetaFile(version)
	t.files.Store("/targets/"+target.Hashes["sha256"].String()+".trusted_root.json", data)
	store(t, fmt.Sprintf("/%d.targets.json", version), targets)
	store(t, fmt.Sprintf("/%d.snapshot.json", version), snapshot)
	store(t, "/timestamp.json", timestamp)
}

func (r *rig) pushKeyless(in *instance) policy.ImageQuery {
	image := r.push()
	signing{holder: in.issue(), log: in}.attach(image, tagSignature)
	return ask(image.Pinned, keyless(policy.SigstoreTrust{IgnoreSCT: true}))
}

func TestTUF(t *testing.T) {
	r, first, second := newRig(t), newInstance(), newInstance()
	disk := t.TempDir()
	repository := r.startTUF(first)
	flags := []string{"--tuf-mirror=" + repository.url, "--tuf-root=" + r.file(repository.firstRoot)}
	t.Chdir(disk)
	t.Setenv("HOME", disk)
	t.Setenv("TMPDIR", disk)
	refresh := func() { r.verifier.roots.Refresh(t.Context(), time.Now().Add(2*time.Hour)) }

	repository.isDown.Store(true)
	r.restart(Config{}, flags...)
	refresh()
	r.expect("a key without a log", ask(r.pushSigned().Pinned, keyAttestor(r.key)), "")
	r.expect("an unsigned image", ask(r.push().Pinned, keyless(policy.SigstoreTrust{})), "no signatures found")
	if n := repository.requests.count("/"); n > 0 {
		t.Errorf("TUF got %d requests before it was needed", n)
	}
	r.expectError("down from the start", r.pushKeyless(first), "no trusted root from 127.0.0.1")

	repository.isDown.Store(false)
	r.restart(Config{}, flags...)
	var group sync.WaitGroup
	for range 20 {
		query := r.pushKeyless(first)
		group.Go(func() { r.expect("under load", query, "") })
	}
	group.Wait()
	r.verifier.roots.Refresh(t.Context(), time.Now())
	if n := repository.requests.count("timestamp"); n != 1 {
		t.Errorf("the root was fetched %d times", n)
	}

	repository.isDown.Store(true)
	refresh()
	old := r.pushKeyless(first)
	r.expect("down later", old, "")

	repository.isDown.Store(false)
	repository.rotate(2)
	repository.publish(5, second)
	refresh()
	r.expect("a remembered verdict under a new root", old, "its log is not trusted")
	r.expect("the new root", r.pushKeyless(second), "")

	repository.publish(4, first)
	refresh()
	r.expect("rolled back", r.pushKeyless(first), "its log is not trusted")
	repository.publish(6, first)
	refresh()
	r.expect("moved on", r.pushKeyless(first), "")
	if written := must(os.ReadDir(disk)); len(written) > 0 {
		t.Errorf("%s was written to disk", written[0].Name())
	}
}

func TestAPolicysOwnTUF(t *testing.T) {
	r, private := newRig(t), newInstance()
	repository := r.startTUF(private)
	with := func(root string, addresses policy.Addresses) policy.ImageQuery {
		query := r.pushKeyless(private)
		query.Attestor.Trust.TUFMirror, query.Attestor.Trust.TUFRoot, query.AttestorAddresses = repository.url, root, addresses
		return query
	}
	r.expectError("a tenant's", with(repository.firstRoot, policy.ListedAddresses), "is not allowed by --lookup-allow-registries")
	r.expectError("a requester's", with(repository.firstRoot, policy.PublicAddresses), "is not a public address")
	if n := repository.requests.count("/"); n > 0 {
		t.Errorf("the mirror got %d requests", n)
	}
	r.expect("its root", with(repository.firstRoot, policy.AnyAddress), "")
	r.expectError("another root", with(new(tufRepository).rotate(1), policy.AnyAddress), "no trusted root from")
	r.expectError("a tenant's, once it is known", with(repository.firstRoot, policy.ListedAddresses), "is not allowed")
}

func TestTrustedRootFileIsReadAgain(t *testing.T) {
	r, first, second := newRig(t), newInstance(), newInstance()
	file, query := r.file(first.trustedRoot()), r.pushKeyless(first)
	r.restart(Config{}, "--trusted-root="+file)
	for _, step := range []struct{ content, refusal string }{{first.trustedRoot(), ""}, {"{", ""}, {second.trustedRoot(), "its log is not trusted"}} {
		must(0, os.WriteFile(file, []byte(step.content), 0o600))
		r.verifier.roots.Refresh(t.Context(), time.Now().Add(time.Hour))
		r.expect("after a write", query, step.refusal)
	}
}

func TestBadFlags(t *testing.T) {
	r := newRig(t)
	for _, flag := range []string{
		"--trusted-root=" + r.file("{}"), "--tuf-root=" + r.file("{}"), "--tuf-mirror=mirror", "--lookup-allow-registries=https://a", "--insecure-registries=*",
		"--lookup-registry-config=" + r.file(`{"auths":{"a":{"auth":"canary"}}}`), "--registry-credential-providers=aws", "--image-cache-budget=0", "--image-cache-lifetime=-1s",
	} {
		name, _, _ := strings.Cut(flag, "=")
		if err := r.tryRestart(Config{}, flag); err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func TestOnlySoManyMirrorsAreKept(t *testing.T) {
	r := newRig(t)
	repository := r.startTUF(newInstance())
	get := func(n int) *trust.Root {
		wanted := policy.SigstoreTrust{TUFMirror: repository.url, TUFRoot: repository.firstRoot + strings.Repeat(" ", n)}
		return must(r.verifier.roots.Get(t.Context(), &wanted, policy.AnyAddress))
	}
	first := get(0)
	for n := 1; n <= 32; n++ {
		get(n)
		if first.IsCurrent() != (n < 32) {
			t.Errorf("with %d others, current is %t", n, first.IsCurrent())
		}
	}
}

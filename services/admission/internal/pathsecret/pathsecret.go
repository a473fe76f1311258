// Package pathsecret tells the API server from other callers of the webhooks.
//
// On most clusters the API server presents no certificate, and the path is the only part of its call that
// we choose. So the leader puts a secret into each path that it registers, and every replica reads the
// secrets back from the webhook configurations.
//
// The API server shows the URL to a requester whose call has failed. Each route therefore has a secret of its
// own, and the secrets change with every new leader, as after an outage, and every Lifetime.
package pathsecret

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"time"
)

const (
	// Lifetime is how long the leader registers the same secrets.
	Lifetime = 15 * time.Minute

	marker      = "key-"
	secretBytes = 16
)

// Issuer makes the secrets of one leader. It is for one goroutine, and its zero value is ready.
type Issuer struct {
	seed   string
	issued time.Time
}

// Renew changes the secrets if they are due.
func (i *Issuer) Renew() {
	if i.seed == "" || time.Since(i.issued) >= Lifetime {
		i.seed, i.issued = rand.Text(), time.Now()
	}
}

// Insert returns path with the current secret of its route, in place of any other. Renew must have been called.
func (i *Issuer) Insert(path string) string {
	route, rest := split(Strip(path))
	mac := hmac.New(sha256.New, []byte(i.seed))
	mac.Write([]byte(route))
	return route + "/" + marker + hex.EncodeToString(mac.Sum(nil)[:secretBytes]) + rest
}

// Strip returns path without its secret, if it has one.
func Strip(path string) string {
	if !Has(path) {
		return path
	}
	route, rest := split(path)
	_, rest = split(rest)
	return route + rest
}

// Has reports whether path has something in the place of a secret.
func Has(path string) bool {
	_, rest := split(path)
	return strings.HasPrefix(rest, "/"+marker)
}

// split cuts a path after its first segment.
func split(path string) (first, rest string) {
	if at := strings.IndexByte(strings.TrimPrefix(path, "/"), '/'); at >= 0 {
		return path[:at+1], path[at+1:]
	}
	return path, ""
}

// credential is a digest of a path's route and secret. Looking one up takes no time that depends on the secret.
type credential [sha256.Size]byte

func credentialOf(path string) credential {
	_, rest := split(path)
	_, rest = split(rest)
	return sha256.Sum256([]byte(path[:len(path)-len(rest)]))
}

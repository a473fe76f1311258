package forwarded

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

const backlogShards = 4

// Backlog holds the requests that the background service has not dealt with in time. Admission adds them, as
// ForwardRequest messages under their Key, and the background service removes them.
func Backlog(client secretmap.Client, namespace string) secretmap.Map {
	return secretmap.Map{Client: client, Namespace: namespace, Name: "plimsoll-pending-requests", Shards: backlogShards}
}

// Key identifies a review. It is three digests with dots between them: of the object that the review is about, of the
// review's UID, and of its tenant.
type Key string

// KeyOf returns the same key in every process.
func KeyOf(request *policy.Request) Key {
	witness, _ := Witness(request)
	object := fmt.Appendf(nil, "%q %q", witness, jsonvalue.String(request.Subject(), "metadata", "uid"))
	tenant := "namespace " + request.Namespace
	if !request.IsNamespaced() {
		tenant = "user " + request.User.Username
	}
	return Key(fmt.Sprintf("%.12x.%.12x.%.6x", sha256.Sum256(object), sha256.Sum256([]byte(request.UID)), sha256.Sum256([]byte(tenant))))
}

// Tenant stands for the namespace of a review, or for its user if it has none. Each gets only a share of the room for requests.
func (k Key) Tenant() string { return secretmap.OwnerOf(string(k)) }

// Object is the part that all reviews of one object share.
func (k Key) Object() string {
	object, _, _ := strings.Cut(string(k), ".")
	return object
}

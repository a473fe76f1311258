package forwarded

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

const backlogShards = 4

// Backlog holds the requests that the background service has not dealt with in time. Admission adds them, as
// ForwardRequest messages under their Key, and the background service removes them.
func Backlog(client secretmap.Client, namespace string) secretmap.Map {
	return secretmap.Map{Client: client, Namespace: namespace, Name: "plimsoll-pending-requests", Shards: backlogShards}
}

// Key identifies a review. It is a digest of the object that the review is about, a dot, and a digest of its UID.
type Key string

// KeyOf returns the same key in every process.
func KeyOf(request *policy.Request) Key {
	witness, _ := Witness(request)
	object := fmt.Appendf(nil, "%q %q", witness, text(request.Subject(), "metadata", "uid"))
	return Key(fmt.Sprintf("%.12x.%.12x", sha256.Sum256(object), sha256.Sum256([]byte(request.UID))))
}

// Object is the part that all reviews of one object share.
func (k Key) Object() string {
	object, _, _ := strings.Cut(string(k), ".")
	return object
}

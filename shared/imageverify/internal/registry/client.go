// Package registry reads manifests, blobs and referrers, and checks each against its digest.
//
// It asks only the repository itself, so the foreign URLs of a layer are never followed. Small documents are shared between
// callers for a few seconds, but only between those with the same Access. Everything is safe for concurrent use.
package registry

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/lru"

	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/guard"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/login"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/internal/memo"
)

const (
	documentBudget = 4 << 20
	maxGates       = 1024
	maxSessions    = 256
)

// Access is a repository, and the way in which one caller may reach it.
type Access struct {
	// Reach has the registry's host, as in an image's name.
	guard.Reach
	Path string
	// PlainHTTP permits it if the registry has no HTTPS.
	PlainHTTP bool
	Logins    login.Set
}

func (a *Access) registryParts(parts memo.Parts) memo.Parts {
	return parts.Text(a.Host).Number(int(a.Addresses)).Flag(a.Insecure, a.PlainHTTP).With(a.Logins.Key)
}

// AddTo adds all that can change what the repository shows.
func (a *Access) AddTo(parts memo.Parts) memo.Parts { return a.registryParts(parts).Text(a.Path) }

// Client holds what outlasts one query.
type Client struct {
	guard     *guard.Guard
	requests  *prometheus.CounterVec
	documents *memo.Cache[Document]

	mu              sync.Mutex // makes finding and adding one step
	gates, sessions *lru.Cache
}

// NewClient returns a Client, which counts its requests by their result.
func NewClient(guard *guard.Guard, requests *prometheus.CounterVec) *Client {
	return &Client{guard: guard, requests: requests, documents: memo.New[Document](documentBudget), gates: lru.New(maxGates), sessions: lru.New(maxSessions)}
}

// Repository serves one query.
type Repository struct {
	client *Client
	access Access
	key    memo.Key
	// fresh passes over shared documents that can change.
	fresh   bool
	gate    *gate
	session *session
}

// Repository makes no request. With fresh, it reads tags and referrers again.
func (c *Client) Repository(access Access, fresh bool) *Repository {
	r := &Repository{client: c, access: access, key: access.AddTo(nil).Key(), fresh: fresh}
	if access.Host == "docker.io" {
		r.access.Host = "registry-1.docker.io"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Registries limit each account, so one tenant's rate limit must not stop another.
	r.gate = findOrAdd(c.gates, access.registryParts(nil).Key(), newGate)
	r.session = findOrAdd(c.sessions, r.key, func() *session { return &session{tokens: make([]token, len(access.Logins.List))} })
	return r
}

func findOrAdd[T any](cache *lru.Cache, key memo.Key, create func() *T) *T {
	cached, _ := cache.Get(key)
	value, found := cached.(*T)
	if !found {
		value = create()
		cache.Add(key, value)
	}
	return value
}

package engine

import (
	"container/list"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// idlePerByte is how long a namespace must go unused, for each byte of its policies, before they are dropped. It is many
// times what compiling them takes, so a large tenant at work keeps them even if that passes the budget.
const idlePerByte = 25 * time.Microsecond

// Cache keeps the rules of namespaced policies compiled only for the namespaces that were used last. Of the others it
// keeps what says where they apply, and compiles them again on first use. It is safe for concurrent use.
type Cache struct {
	budget     int
	footprints footprints
	lastID     atomic.Uint64
	recompiled atomic.Uint64

	mu      sync.Mutex // guards the rest, and each tenant
	tenants map[string]*tenant
	// recent lists the tenants, the last used first.
	recent list.List
	bytes  int
}

// tenant is what is compiled of one namespace.
type tenant struct {
	namespace string
	place     *list.Element
	used      time.Time
	bytes     int
	compiled  map[uint64][]eval.Evaluator
}

// slot is one version of a policy in the cache.
type slot struct {
	id        uint64
	namespace string
	bytes     int
}

// NewCache takes a budget in bytes, as [Policy.Size] counts them.
func NewCache(budget int) *Cache { return &Cache{budget: budget, tenants: map[string]*tenant{}} }

// Usage returns the bytes that are compiled now, and how often a policy has had to be compiled again.
func (c *Cache) Usage() (bytes int, recompiled uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes, c.recompiled.Load()
}

// Adopt returns a policy that gives the same results as p, which must have come from compiler.CompileStored(document).
// A nil Cache returns p, and so does any for a policy that is cluster-wide or writes other objects.
func (c *Cache) Adopt(p *Policy, compiler *Compiler, document []byte) *Policy {
	if c == nil || p == nil || p.program.Namespace == "" || len(p.program.Rules) == 0 ||
		slices.ContainsFunc(p.program.Rules, func(rule policy.Rule) bool { return rule.Effect != nil }) {
		return p
	}
	program := *p.program
	l := &loader{
		slot:  slot{c.lastID.Add(1), program.Namespace, p.Size(len(document))},
		cache: c, compiler: compiler, document: document, rules: len(program.Rules),
	}
	c.addIfRoom(l.slot, program.Evaluators)
	program.Evaluators, program.Loader, program.Differences = nil, l, nil
	c.footprints.share(&program.Info)
	runtime.AddCleanup(l, c.remove, l.slot)
	return &Policy{program: &program, defines: p.defines}
}

// loader gives a policy its evaluators.
type loader struct {
	slot
	cache    *Cache
	compiler *Compiler
	document []byte
	rules    int
	// compiling makes requests that arrive together share the work.
	compiling sync.Mutex
}

func (l *loader) Load() []eval.Evaluator {
	if evaluators := l.cache.get(l.slot); evaluators != nil {
		return evaluators
	}
	l.compiling.Lock()
	defer l.compiling.Unlock()
	if evaluators := l.cache.get(l.slot); evaluators != nil {
		return evaluators
	}
	l.cache.recompiled.Add(1)
	again, _ := l.compiler.CompileStored(l.document)
	if again == nil || len(again.program.Evaluators) != l.rules {
		// A defect must not let the request through unjudged.
		return slices.Repeat([]eval.Evaluator{invalidPolicy{message: "internal error: the policy compiles differently each time"}}, l.rules)
	}
	l.cache.add(l.slot, again.program.Evaluators)
	return again.program.Evaluators
}

func (c *Cache) get(s slot) []eval.Evaluator {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tenants[s.namespace]
	if t == nil {
		return nil
	}
	t.used = time.Now()
	c.recent.MoveToFront(t.place)
	return t.compiled[s.id]
}

// addIfRoom keeps what has just been compiled anyway, but not at the cost of a namespace that is in use.
func (c *Cache) addIfRoom(s slot, evaluators []eval.Evaluator) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bytes+s.bytes <= c.budget {
		c.put(s, evaluators)
	}
}

func (c *Cache) add(s slot, evaluators []eval.Evaluator) {
	c.mu.Lock()
	defer c.mu.Unlock()
	user := c.put(s, evaluators)
	user.used = time.Now()
	c.recent.MoveToFront(user.place)
	for place := c.recent.Back(); place != user.place && c.bytes > c.budget; {
		t, _ := place.Value.(*tenant)
		place = place.Prev()
		if user.used.Sub(t.used) >= time.Duration(t.bytes)*idlePerByte {
			c.drop(t)
		}
	}
}

func (c *Cache) put(s slot, evaluators []eval.Evaluator) *tenant {
	t := c.tenants[s.namespace]
	if t == nil {
		t = &tenant{namespace: s.namespace, compiled: map[uint64][]eval.Evaluator{}}
		t.place, c.tenants[s.namespace] = c.recent.PushBack(t), t
	}
	t.compiled[s.id] = evaluators
	t.bytes += s.bytes
	c.bytes += s.bytes
	return t
}

func (c *Cache) drop(t *tenant) {
	c.bytes -= t.bytes
	c.recent.Remove(t.place)
	delete(c.tenants, t.namespace)
}

// remove forgets a version that nothing refers to any more.
func (c *Cache) remove(s slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tenants[s.namespace]
	if t == nil || t.compiled[s.id] == nil {
		return
	}
	delete(t.compiled, s.id)
	t.bytes -= s.bytes
	c.bytes -= s.bytes
	if len(t.compiled) == 0 {
		c.drop(t)
	}
}

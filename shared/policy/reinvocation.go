package policy

// Reinvocation says whether a policy's mutations may run twice on one request. The API server calls
// a webhook a second time when the object has changed since, and does not say that it is the second.
type Reinvocation uint8

// Each value is stricter than the one before, so a policy takes the greatest value among its rules.
const (
	// Idempotent mutations change nothing in an object that they have been applied to.
	Idempotent Reinvocation = iota
	// ReinvokeIfNeeded is a MutatingPolicy whose author has asked for a second run.
	ReinvokeIfNeeded
	// Cumulative mutations may build on their own result, as appending to a list does. They should
	// reach what later webhooks add, but must not repeat what they have done.
	Cumulative
	// ReinvokeNever mutations run once.
	ReinvokeNever
)

// Repeatable reports whether the mutations can simply be applied again.
func (r Reinvocation) Repeatable() bool { return r <= ReinvokeIfNeeded }

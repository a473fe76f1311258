package policy

// IgnoreLabel set to "true" leaves a policy to another engine: no service runs it, checks it or writes to it.
const IgnoreLabel = "plimsoll.io/ignore"

// IsIgnored reports whether a policy with these labels is left to another engine.
func IsIgnored(labels map[string]string) bool { return labels[IgnoreLabel] == "true" }

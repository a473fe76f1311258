package eval

// The parts of an exception that can keep it from a request.
const (
	MissKind      = "kind"
	MissOperation = "operation"
	MissNamespace = "namespace"
	MissName      = "name"
	MissLabels    = "labels"
	MissUser      = "user"
	MissCondition = "condition"
)

// Miss is one part of an exception that does not hold for a request.
type Miss struct {
	Part string
	// Detail quotes the exception.
	Detail string
	// Wanted are the names or namespaces that the exception lists.
	Wanted []string
}

// Comparison is how an exception differs from a request.
type Comparison struct {
	Misses []Miss
	// Particular is set if the exception picks out objects, and does not just take all of a kind or namespace.
	Particular bool
	// Limit, if the exception grants less than a whole rule, says so. It completes "the exception ...".
	Limit string
}

package policy

// NearMiss is a PolicyException that was probably meant for a request that failed, and did not apply.
type NearMiss struct {
	// Exception is its namespace/name.
	Exception string
	// Reason completes "the exception ...", as in "expired on 2026-03-01T00:00:00Z". It quotes nothing else of the
	// exception, so it is fit for a requester who may not read exceptions.
	Reason string
	// Detail may quote the exception, as in "names wants [api], got web". It may be empty.
	Detail string
}

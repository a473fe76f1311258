package feed

// Priority says how soon a feed's watch is needed, when many have to be opened. A feed's priority never falls.
type Priority int

// The priorities, lowest first. All but Prompt are for bulk subscriptions.
const (
	// Changes is for a subscriber that keeps nothing, and can list for itself.
	Changes Priority = iota
	// Vacant is for a resource that had no objects, as far as anyone knows.
	Vacant
	// Occupied is for a resource that has had objects.
	Occupied
	// Prompt never waits.
	Prompt
)

func (r *Request) priority() Priority {
	switch {
	case !r.Bulk:
		return Prompt
	case r.Occupied:
		return Occupied
	case r.ChangesOnly:
		return Changes
	}
	return Vacant
}

// Priority returns the highest that the feed has had a reason for.
func (f *Feed) Priority() Priority {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.priority
}

// Prompted is closed once the priority is Prompt.
func (f *Feed) Prompted() <-chan struct{} { return f.prompted }

func (f *Feed) promote(to Priority) {
	if to == Prompt && f.priority != Prompt {
		close(f.prompted)
	}
	f.priority = max(f.priority, to)
}

// noteObject records that a view's set is not empty.
func (f *Feed) noteObject(v *view) {
	v.occupied, v.occupiedInFill = true, true
	f.promote(Occupied)
}

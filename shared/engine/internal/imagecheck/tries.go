package imagecheck

import (
	"cmp"
	"iter"
	"time"
)

const (
	firstPatience = time.Second
	// Less time than minPatience is not divided further.
	minPatience = 50 * time.Millisecond
)

// Try is the time that one of several attestors gets.
type Try struct {
	Index    int
	Deadline time.Time

	// isShort is set if time is kept for the others.
	isShort, isOpen bool
}

// IsCutShort reports whether the try has used up its time, and there is more.
func (t *Try) IsCutShort() bool { return t.isShort && !time.Now().Before(t.Deadline) }

// Later has the attestor come up again if its try was cut short, and reports whether it was.
func (t *Try) Later() bool {
	t.isOpen = t.IsCutShort()
	return t.isOpen
}

// Tries goes through n attestors, so that one which hangs cannot take the time of those after it. Each round waits twice
// as long as the last. No work is lost, since a fetch outlives its question. A zero deadline stands for the rule's.
func (in *Inspector) Tries(n int, deadline time.Time) iter.Seq[*Try] {
	return func(yield func(*Try) bool) {
		end := cmp.Or(deadline, in.deadline)
		type queued struct {
			index    int
			patience time.Duration
		}
		queue := make([]queued, 0, n)
		for i := range n {
			queue = append(queue, queued{i, firstPatience})
		}
		for ; len(queue) > 0; queue = queue[1:] {
			next := queue[0]
			try, patience := Try{Index: next.index, Deadline: end}, next.patience
			if !end.IsZero() {
				patience = min(patience, time.Until(end)/time.Duration(len(queue)))
			}
			if len(queue) > 1 && patience >= minPatience {
				try.Deadline, try.isShort = time.Now().Add(patience), true
			}
			if !yield(&try) {
				return
			}
			if try.isOpen {
				queue = append(queue, queued{next.index, 2 * next.patience})
			}
		}
	}
}

package folder

import (
	"context"
	"log/slog"
	"time"

	"github.com/fsnotify/fsnotify"
)

// notifier brings a scan forward when the kernel announces a change. Polling finds whatever it misses.
type notifier struct {
	watcher *fsnotify.Watcher // nil where the kernel has no watch to spare
}

func newNotifier(log *slog.Logger) notifier {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("changes to the folder are found by polling only", "error", err)
	}
	return notifier{watcher}
}

// follow watches folders, and reports whether any was not watched yet. A watch ends when its folder is replaced.
func (n notifier) follow(folders []string) (added bool) {
	if n.watcher == nil {
		return false
	}
	before := len(n.watcher.WatchList())
	for _, folder := range folders {
		_ = n.watcher.Add(folder)
	}
	return len(n.watcher.WatchList()) > before
}

// wait returns after longest, or settle after a change. It returns false when ctx ends.
func (n notifier) wait(ctx context.Context, longest, settle time.Duration) bool {
	var events <-chan fsnotify.Event
	var failures <-chan error
	if n.watcher != nil {
		events, failures = n.watcher.Events, n.watcher.Errors
	}
	due := time.After(longest)
	var settled <-chan time.Time
	for {
		select {
		case <-events:
		case <-failures: // Events were lost, so a scan is due.
		case <-settled:
			return true
		case <-due:
			return true
		case <-ctx.Done():
			return false
		}
		if settled == nil {
			settled = time.After(settle)
		}
	}
}

func (n notifier) close() {
	if n.watcher != nil {
		_ = n.watcher.Close()
	}
}

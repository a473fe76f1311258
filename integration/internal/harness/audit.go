package harness

import (
	"bytes"
	"encoding/json"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: None, users: ["system:apiserver"]}
  - {level: Metadata}
`

// AuditEvent is one request as the API server logged it. A watch is logged twice: with the Stage ResponseStarted,
// and with ResponseComplete when it ends.
type AuditEvent struct {
	AuditID    string                    `json:"auditID"`
	Stage      string                    `json:"stage"`
	Verb       string                    `json:"verb"`
	RequestURI string                    `json:"requestURI"`
	UserAgent  string                    `json:"userAgent"`
	User       authenticationv1.UserInfo `json:"user"`
	ObjectRef  struct {
		APIGroup    string `json:"apiGroup"`
		Resource    string `json:"resource"`
		Subresource string `json:"subresource"`
		Namespace   string `json:"namespace"`
		Name        string `json:"name"`
	} `json:"objectRef"`
	ResponseStatus struct {
		Code int `json:"code"`
	} `json:"responseStatus"`
	Received time.Time `json:"requestReceivedTimestamp"`
}

// Audit returns the logged requests that arrived at or after since, apart from the API server's own.
func (c *Cluster) Audit(t T, since time.Time) []AuditEvent {
	t.Helper()
	if c.auditLog == "" {
		t.Fatalf("the cluster was started with NoAudit")
	}
	log, err := os.ReadFile(c.auditLog)
	Check(t, err)
	var events []AuditEvent
	for line := range bytes.Lines(log) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // It is still being written.
		}
		var event AuditEvent
		Check(t, json.Unmarshal(line, &event))
		if !event.Received.Before(since.Truncate(time.Microsecond)) {
			events = append(events, event)
		}
	}
	return events
}

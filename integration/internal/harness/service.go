package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Service is a running Plimsoll service. Its addresses survive a restart.
type Service struct {
	*Process

	Addr        string // gRPC for the store, background and the image verifier, HTTPS for admission; the others do not listen on it
	OpsAddr     string
	IdentityDir string
}

// URL returns https://Addr.
func (s *Service) URL() string { return "https://" + s.Addr }

// Ready returns nil if /readyz passes, or else what it says.
func (s *Service) Ready() error {
	_, err := Get(http.DefaultClient, "http://"+s.OpsAddr+"/readyz")
	return err
}

// WaitReady waits until /readyz passes.
func (s *Service) WaitReady(t T) {
	t.Helper()
	s.Await(t, s.name+" to be ready", s.Ready)
}

// Restart kills the service if it is running, starts it again and waits until it is ready.
func (s *Service) Restart(t T) {
	t.Helper()
	s.Kill(t)
	s.Start(t)
	s.WaitReady(t)
}

// Metric sums the samples of a metric that carry all the given labels, each written as `name="value"`.
func (s *Service) Metric(t T, name string, labels ...string) (sum float64) {
	t.Helper()
	page, err := Get(http.DefaultClient, "http://"+s.OpsAddr+"/metrics")
	Check(t, err)
	for line := range strings.Lines(page) {
		if !strings.HasPrefix(line, name+" ") && !strings.HasPrefix(line, name+"{") {
			continue
		}
		if slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		Check(t, err)
		sum += value
	}
	return sum
}

// Get returns a page's body. Any status but 200 is an error.
func Get(client *http.Client, url string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	body, err := Send(ctx, client, http.MethodGet, url, "")
	return string(body), err
}

// Send makes a request, with a JSON body unless that is empty, and returns the reply. Any status but 200 is an error.
func Send(ctx context.Context, client *http.Client, method, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s\n%s", url, response.Status, reply)
	}
	return reply, err
}

package guard

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// UserAgent is sent with every request.
const UserAgent = "plimsoll"

const maxQuotedBytes = 200

// StatusError is an answer other than 200.
type StatusError struct {
	Host   string
	Status int
	// Detail is the start of the body.
	Detail string
}

func (e *StatusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s answered %d %s: %s", e.Host, e.Status, http.StatusText(e.Status), e.Detail), ": ")
}

// ErrorOf reads an answer other than 200.
func ErrorOf(response *http.Response) *StatusError {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 4*maxQuotedBytes))
	detail := strings.Join(strings.Fields(strings.ToValidUTF8(string(body), "?")), " ")
	return &StatusError{Host: response.Request.URL.Host, Status: response.StatusCode, Detail: truncate.Bytes(detail, maxQuotedBytes)}
}

// Fetch sends a request, and returns the body of a 200.
func Fetch(client *http.Client, request *http.Request, limit int64) ([]byte, error) {
	request.Header.Set("User-Agent", UserAgent)
	response, err := client.Do(request) //nolint:gosec // The client checks the destination.
	if err != nil {
		return nil, WithoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, ErrorOf(response)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, limit+1))
	if err == nil && int64(len(body)) > limit {
		return nil, fmt.Errorf("the answer of %s is over the limit of %d bytes", request.URL.Host, limit)
	}
	return body, err
}

package decision

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"math"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// maxAnswerBytes bounds the answers of one record together, before they are compressed. Encoding that much takes milliseconds.
	maxAnswerBytes = 64 << 10
	digestBytes    = 12
)

var (
	errNotRecorded = errors.New("the answer of this lookup was not recorded")
	errTooLarge    = errors.New("too large")
)

// Answer is a recorded lookup.
type Answer struct {
	// Policy is the ID of the one that asked.
	Policy string
	// Question is a digest, since the headers of a call can hold a token.
	Question []byte
	// Needs index the record's.
	Needs []int

	Value     jsontext.Value
	Status    int
	Roles     policy.BoundRoles
	Image     policy.ImageAnswer
	Addresses []netip.Addr
	Error     string
	NotFound  bool
}

// exactly keeps what policies can tell apart: 1.0 from 1, and null from an empty list or object.
func exactly() json.Options {
	return json.JoinOptions(jsontext.AllowInvalidUTF8(true), json.FormatNilSliceAsNull(true), json.FormatNilMapAsNull(true), json.Deterministic(true),
		json.WithMarshalers(json.MarshalToFunc(func(e *jsontext.Encoder, number float64) error {
			if number != math.Trunc(number) {
				return e.WriteToken(jsontext.Float(number))
			}
			return e.WriteValue(strconv.AppendFloat(nil, number, 'f', 1, 64))
		})))
}

func (q question) digest() []byte {
	// Whether a cache may answer makes no difference to the question.
	q.Lookup.Query.AsOf, q.Lookup.Query.Live = time.Time{}, false
	hash := sha256.New()
	_ = json.MarshalWrite(hash, q, exactly()) // It holds only JSON values.
	return hash.Sum(nil)[:digestBytes]
}

// answerOf fails if the answer takes more than room.
func answerOf(s *step, room *int) (a Answer, err error) {
	if errors.Is(s.err, errNotRecorded) {
		return a, s.err
	}
	a = Answer{Policy: idOf(s.by), Question: s.question.digest(), Status: s.answer.Status, Roles: s.answer.Roles, Image: s.answer.Image, Addresses: s.answer.Addresses}
	if s.err != nil {
		a.Error, a.NotFound = truncate.Bytes(s.err.Error(), maxMessageBytes), errors.Is(s.err, policy.ErrNotFound)
	}
	value := s.answer.Value
	if a.Image.Metadata != nil {
		value, a.Image.Metadata = a.Image.Metadata, nil
	}
	encoded := &cappedBuffer{room: *room}
	for _, statement := range a.Image.Statements {
		encoded.room -= len(statement)
	}
	// Measuring is far quicker than encoding.
	err = errTooLarge
	if roomAfter(value, encoded.room) >= 0 {
		err = json.MarshalWrite(encoded, value, exactly())
	}
	if err != nil {
		// So a loop over large lists wastes no more than twice the room.
		*room /= 2
		return a, err
	}
	a.Value, *room = encoded.buffer.Bytes(), encoded.room
	return a, nil
}

// JSON is what the lookup gave, for people.
func (a Answer) JSON() string {
	a.Policy, a.Question, a.Needs = "", nil, nil
	encoded, _ := json.Marshal(a, json.OmitZeroStructFields(true)) // It was decoded from JSON.
	return string(encoded)
}

func (a Answer) restore(source policy.Source) (policy.Answer, error) {
	answer := policy.Answer{Value: jsontree.NewReader(a.Value).Value(), Status: a.Status, Roles: a.Roles, Image: a.Image, Addresses: a.Addresses}
	if source == policy.FromImages {
		answer.Image.Metadata, answer.Value = jsonvalue.Object(answer.Value), nil
	}
	if a.Error != "" {
		return answer, recordedError{a.Error, a.NotFound}
	}
	return answer, nil
}

type recordedError struct {
	text       string
	isNotFound bool
}

func (e recordedError) Error() string { return e.text }

func (e recordedError) Is(target error) bool {
	return e.isNotFound && errors.Is(target, policy.ErrNotFound)
}

// needOf keeps of a lookup what decides the right to make it.
func needOf(lookup policy.Lookup) policy.Lookup {
	need := policy.Lookup{Source: lookup.Source, Method: lookup.Method, Target: lookup.Target}
	need.Query = policy.Query{Resource: lookup.Query.Resource, Namespace: lookup.Query.Namespace, Name: lookup.Query.Name}
	need.User = policy.User{Username: lookup.User.Username, Groups: lookup.User.Groups}
	need.Image.Credentials.PullSecrets = lookup.Image.Credentials.PullSecrets
	switch {
	case lookup.Source == policy.FromAPI && policy.IsReviewPath(lookup.Target):
		spec := jsonvalue.Object(lookup.Body, "spec")
		need.Body = map[string]any{"spec": map[string]any{"user": spec["user"], "groups": spec["groups"]}}
	case lookup.Source == policy.FromHTTP:
		// The rest of a URL can hold a token.
		need.Target = ""
		if target, err := url.Parse(lookup.Target); err == nil {
			need.Target = target.Scheme + "://" + target.Host
		}
	}
	return need
}

// cappedBuffer stops the encoding of a large list early.
type cappedBuffer struct {
	buffer bytes.Buffer
	room   int
}

func (c *cappedBuffer) Write(p []byte) (int, error) {
	if c.room -= len(p); c.room < 0 {
		return 0, errTooLarge
	}
	return c.buffer.Write(p)
}

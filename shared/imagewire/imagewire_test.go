package imagewire

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	imagev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/image/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// variants returns one value for each field that a type has at any depth, in which only that field is set.
// So a field that is lost shows, and so do two that are swapped.
func variants(t *testing.T, of reflect.Type) (all []reflect.Value) {
	t.Helper()
	add := func(set func(reflect.Value)) {
		value := reflect.New(of).Elem()
		set(value)
		all = append(all, value)
	}
	switch sample := reflect.Zero(of).Interface().(type) {
	case string:
		return []reflect.Value{reflect.ValueOf("text")}
	case bool:
		return []reflect.Value{reflect.ValueOf(true)}
	case policy.Addresses:
		return []reflect.Value{reflect.ValueOf(policy.PublicAddresses), reflect.ValueOf(policy.AnyAddress)}
	case json.RawMessage:
		return []reflect.Value{reflect.ValueOf(json.RawMessage(`{"a": 1}`))}
	case map[string]string:
		return []reflect.Value{reflect.ValueOf(map[string]string{"a": "b", "c": ""})}
	case map[string]any:
		return []reflect.Value{reflect.ValueOf(map[string]any{"size": int64(1<<53 + 1), "list": []any{1.5, nil, "<", map[string]any{}}})}
	default:
		switch of.Kind() {
		case reflect.Struct:
			for i := range of.NumField() {
				for _, inner := range variants(t, of.Field(i).Type) {
					add(func(v reflect.Value) { v.Field(i).Set(inner) })
				}
			}
		case reflect.Pointer:
			for _, inner := range append(variants(t, of.Elem()), reflect.Zero(of.Elem())) {
				add(func(v reflect.Value) {
					v.Set(reflect.New(of.Elem()))
					v.Elem().Set(inner)
				})
			}
		case reflect.Slice:
			add(func(v reflect.Value) { v.Set(reflect.Append(v, variants(t, of.Elem())...)) })
		default:
			t.Fatalf("this test cannot fill a %T yet", sample)
		}
	}
	return all
}

func sent[M proto.Message](t *testing.T, message, into M) M {
	t.Helper()
	data, err := proto.Marshal(message)
	if err := errors.Join(err, proto.Unmarshal(data, into)); err != nil {
		t.Fatal(err)
	}
	return into
}

func TestEveryFieldOfAQuerySurvives(t *testing.T) {
	for _, value := range variants(t, reflect.TypeFor[policy.ImageQuery]()) {
		want := value.Interface().(policy.ImageQuery)
		if diff := cmp.Diff(want, DecodeQuery(sent(t, EncodeQuery(want), &imagev1.Query{}))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEveryFieldOfAnAnswerSurvives(t *testing.T) {
	for _, value := range variants(t, reflect.TypeFor[policy.ImageAnswer]()) {
		want := value.Interface().(policy.ImageAnswer)
		message, encodeErr := EncodeAnswer(want)
		got, decodeErr := DecodeAnswer(sent(t, message, &imagev1.Answer{}))
		if diff := cmp.Diff(want, got); diff != "" || encodeErr != nil || decodeErr != nil {
			t.Error(diff, encodeErr, decodeErr)
		}
	}
}

// The conversion is a cast, and a verifier of another version reads the numbers.
func TestAddressesKeepTheirNumbers(t *testing.T) {
	for addresses, want := range map[policy.Addresses]imagev1.Addresses{
		policy.ListedAddresses: imagev1.Addresses_ADDRESSES_UNSPECIFIED,
		policy.PublicAddresses: imagev1.Addresses_ADDRESSES_PUBLIC,
		policy.AnyAddress:      imagev1.Addresses_ADDRESSES_ANY,
	} {
		if got := EncodeQuery(policy.ImageQuery{RegistryAddresses: addresses}).GetRegistryAddresses(); got != want {
			t.Errorf("%d is sent as %s, want %s", addresses, got, want)
		}
	}
}

func TestAFailureKeepsItsTextAndKind(t *testing.T) {
	for failure, want := range map[error]string{
		fmt.Errorf("image a: %w", policy.ErrNotFound): "image a: not found",
		policy.AsRegistryDown(errors.New("HTTP 503")): "HTTP 503",
		errors.New("the registry said \xff"):          "the registry said ?",
	} {
		got := DecodeFailure(sent(t, EncodeFailure(failure), &imagev1.Failure{}))
		if got.Error() != want || errors.Is(got, policy.ErrNotFound) != errors.Is(failure, policy.ErrNotFound) ||
			errors.Is(got, policy.ErrRegistryDown) != errors.Is(failure, policy.ErrRegistryDown) {
			t.Errorf("%q became %#v", failure, got)
		}
	}
	if long := EncodeFailure(errors.New(strings.Repeat("x", 1<<20))); proto.Size(long) > maxMessageBytes+EnvelopeBytes {
		t.Errorf("a long message takes %d bytes", proto.Size(long))
	}
}

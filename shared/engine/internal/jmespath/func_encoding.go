package jmespath

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

func base64Encode(rt *Runtime, args arguments) (any, error) {
	if err := rt.Budget.Alloc(base64.StdEncoding.EncodedLen(len(args.text(0)))); err != nil {
		return nil, err
	}
	return base64.StdEncoding.EncodeToString([]byte(args.text(0))), nil
}

func base64Decode(rt *Runtime, args arguments) (any, error) {
	if err := rt.Budget.Alloc(len(args.text(0))); err != nil {
		return nil, err
	}
	decoded, err := base64.StdEncoding.DecodeString(args.text(0))
	return string(decoded), err
}

func digest(newHash func() hash.Hash) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		h := newHash()
		if err := cmp.Or(rt.Budget.Alloc(2*h.Size()), rt.Budget.Step(8+len(args.text(0))/bytesPerStep)); err != nil {
			return nil, err
		}
		_, _ = io.WriteString(h, args.text(0)) // a hash never fails
		return hex.EncodeToString(h.Sum(nil)), nil
	}
}

func parseJSON(rt *Runtime, args arguments) (any, error) {
	return decodeJSON(rt.Budget, args.text(0))
}

// ChargeDecoding pays for decoding text as JSON.
func ChargeDecoding(b *budget.Budget, text string) error {
	values := strings.Count(text, ",") + strings.Count(text, "[")
	size := len(text) + values*entryBytes + strings.Count(text, "{")*minObjectBytes
	return cmp.Or(b.Alloc(size), b.Step(len(text)/4))
}

func decodeJSON(b *budget.Budget, text string) (any, error) {
	if err := ChargeDecoding(b, text); err != nil {
		return nil, err
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil, err
	}
	return withIntegers(value), nil
}

func parseYAML(rt *Runtime, args arguments) (any, error) {
	encoded, err := jsonops.YAMLToJSON(rt.Budget, args.text(0))
	if err != nil {
		return nil, err
	}
	return decodeJSON(rt.Budget, string(encoded))
}

package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// valueOverhead is about the least that a value adds to the JSON.
const valueOverhead = 4

// valueError is well-formed YAML that JSON cannot hold.
type valueError struct {
	steps []string // from the value up to the root
	err   error
}

func (e *valueError) path() string {
	var path strings.Builder
	for _, step := range slices.Backward(e.steps) {
		path.WriteString(step)
	}
	return strings.TrimPrefix(path.String(), ".")
}

func (e *valueError) Error() string {
	if len(e.steps) == 0 {
		return e.err.Error()
	}
	return e.path() + ": " + e.err.Error()
}

// under adds a step to the path. No one field is to blame for the size of the whole.
func (e *valueError) under(step string) *valueError {
	if !errors.Is(e.err, errExpands) {
		e.steps = append(e.steps, step)
	}
	return e
}

// normalize converts a decoded value as sigs.k8s.io/yaml does. That library cannot stop between
// decoding, where an aliased string is still shared, and encoding, where each use takes memory.
func (p *parser) normalize(value any) (any, *valueError) {
	s, _ := value.(string)
	p.bytesLeft -= valueOverhead + len(s)
	if p.bytesLeft < 0 {
		return nil, &valueError{err: errExpands}
	}
	switch v := value.(type) {
	case map[any]any:
		return normalizeMap(p, v)
	case map[string]any:
		return normalizeMap(p, v)
	case []any:
		for i, item := range v {
			var err *valueError
			v[i], err = p.normalize(item)
			if err != nil {
				return nil, err.under("[" + strconv.Itoa(i) + "]")
			}
		}
	case string:
		if !utf8.ValidString(v) { // from a !!binary value
			return string([]rune(v)), nil
		}
	case json.Number:
		return p.normalizeNumber(v)
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return nil, &valueError{err: fmt.Errorf("JSON has no number %v", v)}
		}
	}
	return value, nil
}

func (p *parser) normalizeNumber(number json.Number) (any, *valueError) {
	if n, err := number.Int64(); err == nil {
		return n, nil
	}
	if n, err := strconv.ParseUint(string(number), 10, 64); err == nil {
		return n, nil
	}
	f, _ := number.Float64() // out of range gives an infinity, which is refused
	return p.normalize(f)
}

func normalizeMap[K comparable](p *parser, in map[K]any) (any, *valueError) {
	out := make(map[string]any, len(in))
	for key, value := range in {
		name, ok := keyName(key)
		if !ok {
			return nil, &valueError{err: errors.New("a key must be a string, a number or a boolean")}
		}
		// Such indentation is well-formed, but moves the key to another level.
		if strings.HasPrefix(name, "\u00a0") {
			return nil, &valueError{steps: []string{"." + name}, err: errors.New("a no-break space (U+00A0) stands where YAML needs a plain space")}
		}
		if _, taken := out[name]; taken {
			return nil, &valueError{err: fmt.Errorf("the key %s is there both with and without quotes", name)}
		}
		p.bytesLeft -= len(name)
		var err *valueError
		out[name], err = p.normalize(value)
		if err != nil {
			return nil, err.under("." + name)
		}
	}
	return out, nil
}

func keyName(key any) (string, bool) {
	switch k := key.(type) {
	case string:
		return k, true
	case int, int64, uint64, bool:
		return fmt.Sprint(k), true
	case float64:
		name := strconv.FormatFloat(k, 'g', -1, 32)
		return strings.NewReplacer("+Inf", ".inf", "-Inf", "-.inf", "NaN", ".nan").Replace(name), true
	}
	return "", false
}

// Package policy holds the types that the engine and its callers share: the request to evaluate,
// the description of a compiled policy, the sources of data that it may read, and its results.
//
// JSON values (map[string]any, []any, string, bool, nil, int64 and float64) that cross this
// boundary are shared, not copied. Neither side may modify one after handing it over.
package policy

package jmespath

import (
	"crypto/md5"  //nolint:gosec // a function of the language, not a safeguard
	"crypto/sha1" //nolint:gosec // likewise
	"crypto/sha256"
	"math"
	slashpath "path"
	"strings"
	"time"
)

func takes(run implementation, params ...kind) function { return function{run: run, params: params} }

func takesMany(run implementation, param kind) function {
	return function{run: run, params: []kind{param}, variadic: true}
}

const kindText = kindString | kindNumber

// functions is never modified.
var functions = map[string]function{
	// The JMESPath standard.
	"abs":         takes(onNumber(math.Abs), kindNumber),
	"avg":         takes(avg, kindArray),
	"ceil":        takes(onNumber(math.Ceil), kindNumber),
	"contains":    takes(contains, kindArray|kindString, kindAny),
	"ends_with":   takes(onStrings(strings.HasSuffix), kindString, kindString),
	"floor":       takes(onNumber(math.Floor), kindNumber),
	"join":        takes(join, kindString, kindArray),
	"keys":        takes(keys, kindObject),
	"length":      takes(length, kindString|kindArray|kindObject),
	"map":         takes(mapList, kindExpression, kindArray),
	"max":         takes(minOrMax(+1), kindArray),
	"max_by":      takes(minOrMax(+1), kindArray, kindExpression),
	"merge":       takesMany(merge, kindObject),
	"min":         takes(minOrMax(-1), kindArray),
	"min_by":      takes(minOrMax(-1), kindArray, kindExpression),
	"not_null":    takesMany(notNull, kindAny),
	"reverse":     takes(reverse, kindArray|kindString),
	"sort":        takes(sortList, kindArray),
	"sort_by":     takes(sortList, kindArray, kindExpression),
	"starts_with": takes(onStrings(strings.HasPrefix), kindString, kindString),
	"to_array":    takes(toArray, kindAny),
	"to_number":   takes(toNumber, kindAny),
	"to_string":   takes(toString, kindAny),
	"type":        takes(typeOf, kindAny),
	"values":      takes(values, kindObject),

	// Kyverno's additions. Its sum replaces the standard one.
	"compare":           takes(onStrings(compare), kindString, kindString),
	"equal_fold":        takes(onStrings(strings.EqualFold), kindString, kindString),
	"path_canonicalize": takes(onString(func(s string) string { return slashpath.Join(s) }), kindString),
	"pattern_match":     takes(patternMatch, kindString, kindText),
	"replace":           takes(replace, kindString, kindString, kindString, kindNumber),
	"replace_all":       takes(replace, kindString, kindString, kindString),
	"semver_compare":    takes(semverCompare, kindString, kindString),
	"split":             takes(split, kindString, kindString),
	"to_boolean":        takes(toBoolean, kindString),
	"to_lower":          takes(onString(strings.ToLower), kindString),
	"to_upper":          takes(onString(strings.ToUpper), kindString),
	"trim":              takes(trim, kindString, kindString),
	"trim_prefix":       takes(onStrings(strings.TrimPrefix), kindString, kindString),
	"truncate":          takes(truncate, kindString, kindNumber),

	"random":                    takes(random, kindString),
	"regex_match":               takes(regexMatch, kindRegexp, kindText),
	"regex_replace_all":         takes(regexReplace(true), kindRegexp, kindText, kindText),
	"regex_replace_all_literal": takes(regexReplace(false), kindRegexp, kindText, kindText),

	"items":             takes(items, kindObject|kindArray, kindString, kindString),
	"label_match":       takes(labelMatch, kindObject, kindObject),
	"lookup":            takes(lookup, kindObject|kindArray, kindText),
	"object_from_lists": takes(objectFromLists, kindArray, kindArray),

	"add":      takes(arithmetic(add), kindAny, kindAny),
	"divide":   takes(arithmetic(divide), kindAny, kindAny),
	"modulo":   takes(arithmetic(modulo), kindAny, kindAny),
	"multiply": takes(arithmetic(multiply), kindAny, kindAny),
	"round":    takes(round, kindNumber, kindNumber),
	"subtract": takes(arithmetic(subtract), kindAny, kindAny),
	"sum":      takes(sum, kindArray),

	"base64_decode": takes(base64Decode, kindString),
	"base64_encode": takes(base64Encode, kindString),
	"md5":           takes(digest(md5.New), kindString),
	"parse_json":    takes(parseJSON, kindString),
	"parse_yaml":    takes(parseYAML, kindString),
	"sha1":          takes(digest(sha1.New), kindString),
	"sha256":        takes(digest(sha256.New), kindString),
	"x509_decode":   takes(x509Decode, kindString),

	"image_normalize": takes(imageNormalize, kindString),
	"is_external_url": takes(isExternalURL, kindString),

	"time_add":      takes(onTimeAndDuration(time.Time.Add), kindString, kindString),
	"time_after":    takes(onTimes(func(t []time.Time) any { return t[0].After(t[1]) }), kindString, kindString),
	"time_before":   takes(onTimes(func(t []time.Time) any { return t[0].Before(t[1]) }), kindString, kindString),
	"time_between":  takes(onTimes(timeBetween), kindString, kindString, kindString),
	"time_diff":     takes(onTimes(func(t []time.Time) any { return t[1].Sub(t[0]).String() }), kindString, kindString),
	"time_now":      takes(timeNow),
	"time_now_utc":  takes(timeNowUTC),
	"time_parse":    takes(timeParse, kindString, kindString),
	"time_since":    takes(timeSince, kindString, kindString, kindString),
	"time_to_cron":  takes(onTimes(timeToCron), kindString),
	"time_truncate": takes(onTimeAndDuration(time.Time.Truncate), kindString, kindString),
	"time_utc":      takes(onTimes(func(t []time.Time) any { return t[0].UTC().Format(time.RFC3339) }), kindString),
}

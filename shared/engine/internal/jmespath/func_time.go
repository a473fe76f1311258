package jmespath

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// digitLayout is a Go layout without separators, such as 20060102.
var digitLayout = regexp.MustCompile(`^(2006|(2006|06|01|002|02|15|03|04|05){2,})$`)

func parseTime(rt *Runtime, layout, text string) (time.Time, error) {
	if err := chargeParsing(rt, layout, text); err != nil {
		return time.Time{}, err
	}
	// Not time.Parse, which would apply this machine's daylight saving rules to later arithmetic.
	t, err := time.ParseInLocation(layout, text, time.UTC)
	// Go gives the offset zero to an abbreviation that it does not know.
	hasOffset := strings.Contains(layout, "-07") || strings.Contains(layout, "Z07")
	if zone, offset := t.Zone(); err == nil && !hasOffset && offset == 0 && !slices.Contains([]string{"UTC", "GMT", "WET", "+00"}, zone) {
		return time.Time{}, fmt.Errorf("the offset of the time zone %s is not known", excerpt(zone))
	}
	return t, err
}

func now(rt *Runtime) (time.Time, error) {
	if rt.Now == nil {
		return time.Time{}, errors.New("there is no clock")
	}
	return rt.Now(), nil
}

// onTimes adapts a function whose arguments are all RFC 3339 times.
func onTimes(f func([]time.Time) any) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		times := make([]time.Time, len(args))
		for i := range args {
			var err error
			if times[i], err = parseTime(rt, time.RFC3339, args.text(i)); err != nil {
				return nil, err
			}
		}
		return f(times), nil
	}
}

func onTimeAndDuration(f func(time.Time, time.Duration) time.Time) implementation {
	return func(rt *Runtime, args arguments) (any, error) {
		t, err := parseTime(rt, time.RFC3339, args.text(0))
		if err = cmp.Or(err, chargeParsing(rt, args.text(1))); err != nil {
			return nil, err
		}
		d, err := time.ParseDuration(args.text(1))
		if err != nil {
			return nil, err
		}
		return f(t, d).Format(time.RFC3339), nil
	}
}

func timeNow(rt *Runtime, _ arguments) (any, error) {
	t, err := now(rt)
	return t.Format(time.RFC3339), err
}

func timeNowUTC(rt *Runtime, _ arguments) (any, error) {
	t, err := now(rt)
	return t.UTC().Format(time.RFC3339), err
}

func timeBetween(t []time.Time) any { return t[0].After(t[1]) && t[0].Before(t[2]) }

func timeToCron(times []time.Time) any {
	t := times[0]
	return fmt.Sprintf("%d %d %d %d %d", t.Minute(), t.Hour(), t.Day(), t.Month(), t.Weekday())
}

// timeParse takes a Go layout, or any other whole number to say that the time is in Unix seconds.
func timeParse(rt *Runtime, args arguments) (any, error) {
	layout, text := args.text(0), args.text(1)
	if _, err := strconv.ParseInt(layout, 10, 64); err == nil && !digitLayout.MatchString(layout) {
		epoch, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s is not a number of seconds", excerpt(text))
		}
		return time.Unix(epoch, 0).UTC().Format(time.RFC3339), nil
	}
	t, err := parseTime(rt, layout, text)
	return t.Format(time.RFC3339), err
}

// timeSince takes a layout, a start and an end. Empty ones mean RFC 3339 and now.
func timeSince(rt *Runtime, args arguments) (any, error) {
	layout := cmp.Or(args.text(0), time.RFC3339)
	start, err := parseTime(rt, layout, args.text(1))
	if err != nil {
		return nil, err
	}
	var end time.Time
	if args.text(2) == "" {
		end, err = now(rt)
	} else {
		end, err = parseTime(rt, layout, args.text(2))
	}
	return end.Sub(start).String(), err
}

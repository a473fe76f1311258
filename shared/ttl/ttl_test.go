package ttl

import (
	"strings"
	"testing"
	"time"
)

func TestDeadline(t *testing.T) {
	created := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for value, want := range map[string]time.Duration{
		"0": 0, "90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1.5h": 90 * time.Minute,
		"2d": 2 * day, "1w3d": 10 * day, "1wk": 7 * day, "2hr": 2 * time.Hour, "5minutes": 5 * time.Minute, "1Day2HOURS": 26 * time.Hour,
		"1d500ms": day + time.Second/2, "3micros7nanos": 3007, "30secs": 30 * time.Second,
		"2030-01-02": 12 * time.Hour, "2030-01-01T123005Z": 30*time.Minute + 5*time.Second, "2029-12-31": -36 * time.Hour,
	} {
		if got, err := Deadline(value, created); err != nil || got.Sub(created) != want {
			t.Errorf("%s: got %v, %v; want %v", value, got.Sub(created), err, want)
		}
	}
}

func TestNoValueIsHalfRead(t *testing.T) {
	for value, says := range map[string]string{
		"1y2d": `"y" is not a unit`, "1month": `"month" is not a unit`, "1millennium": "is not a unit", "1M": "months or minutes",
		"24hrs": `"hrs" is not a unit`, "2wks": `"wks" is not a unit`,
		"1.5d": "expected whole numbers", "30": "expected", "": "expected", "never": "expected", "2d_": "expected", "1d2": "expected",
		"2030-02-30": "expected", "2030-1-2": "expected", "2030-01-02T1200Z": "expected", "-5m": "is negative",
		"99999w": "292 years", "15000w15000w": "292 years", "99999999999999999999d": "292 years",
	} {
		if got, err := Deadline(value, time.Now()); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: got %v, %v; want an error with %q", value, got, err, says)
		}
	}
	if got, err := Deadline("1h", time.Time{}); err == nil {
		t.Errorf("an object without a creation time is due at %v", got)
	}
}

package main

import "testing"

func TestReviewsArePostedWithTheRegisteredSecret(t *testing.T) {
	const base = "https://127.0.0.1:1"
	for registered, want := range map[string]string{
		base + "/check/key-aa " + base + "/validate/key-bb/0123/fail": base + "/validate/key-bb",
		base + "/check/key-aa":            "",
		base + "/validate/0123/fail":      "",
		base + "0/validate/key-bb/0/fail": "",
	} {
		if got, err := validateURL(base, registered); got != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %q and %v, want %q", registered, got, err, want)
		}
	}
}

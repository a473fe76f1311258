package razee

import (
	"encoding/json"
	"testing"
)

func TestAnEntryOfRazeesMayHoldAnyError(t *testing.T) {
	var entry Entry
	if err := json.Unmarshal([]byte(`{"error": {"code": 403}, "state": "fail"}`), &entry); err != nil || entry != (Entry{State: "fail"}) {
		t.Errorf("got %+v, %v", entry, err)
	}
}

func TestDecode(t *testing.T) {
	for _, text := range []string{"+/8+Pg==", "+/8+Pg", "-_8-Pg", "+/8+\r\n  Pg==\n", "+/8+Pg=\n=\n"} {
		if got, err := Decode(text); string(got) != "\xfb\xff>>" {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"-----BEGIN PGP MESSAGE-----": "it is not base64, which armored text needs too",
		"AGE-SECRET-KEY-1ABCD":        "it is not base64, which armored text needs too",
		"YQ==YQ==":                    "it is truncated or not base64",
		"YWJjZ":                       "it is truncated or not base64",
	} {
		if _, err := Decode(text); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

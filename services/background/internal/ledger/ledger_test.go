package ledger

import (
	"bytes"
	"compress/gzip"
	"errors"
	"strings"
	"testing"
)

func TestALedgerPastItsLimitIsNeitherSavedNorCutOff(t *testing.T) {
	long := strings.Repeat("a", maxBytes)
	l := &Ledger{Rules: map[string]*Rule{long: {}}, client: Unsaved{}}
	if err := l.Save(t.Context()); !errors.Is(err, errTooLarge) {
		t.Errorf("saving gave %v", err)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(`{"` + long + `": {}}`))
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	if err := l.decode(packed.Bytes()); !errors.Is(err, errTooLarge) {
		t.Errorf("opening gave %v", err)
	}
}

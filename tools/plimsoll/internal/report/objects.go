package report

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// maxFileStem leaves room for a suffix within the 255 bytes of a file name.
const maxFileStem = 200

// Objects writes every object as mutation left it, changed or not, as one YAML stream. After each
// come the objects that rules generate or mutate because of it.
func (a Applied) Objects(w io.Writer) error {
	separator := ""
	for _, v := range a.Verdicts {
		for _, object := range append([]input.Object{v.Object}, v.Written()...) {
			if object == nil {
				continue
			}
			if _, err := io.WriteString(w, separator); err != nil {
				return err
			}
			if err := writeYAML(w, object); err != nil {
				return err
			}
			separator = "---\n"
		}
	}
	return nil
}

// SaveObjects writes Objects to path if it ends in .yaml or .yml. Any other path is a folder,
// which gets a NAME-mutated.yaml for each name.
func (a Applied) SaveObjects(path string) error {
	if extension := strings.ToLower(filepath.Ext(path)); extension == ".yaml" || extension == ".yml" {
		return a.save(path)
	}
	byStem := map[string][]*admit.Verdict{}
	for _, v := range a.Verdicts {
		if v.Object != nil || len(v.Written()) > 0 {
			stem := fileStem(v.Subject().Name)
			byStem[stem] = append(byStem[stem], v)
		}
	}
	for stem, verdicts := range byStem {
		if err := (Applied{Verdicts: verdicts}).save(filepath.Join(path, stem+"-mutated.yaml")); err != nil {
			return err
		}
	}
	return nil
}

// save lets only the owner read the file, since the objects may be Secrets.
func (a Applied) save(file string) error {
	var content bytes.Buffer
	if err := a.Objects(&content); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
		return fmt.Errorf("saving the mutated objects: %w", err)
	}
	if err := os.WriteFile(file, content.Bytes(), 0o600); err != nil {
		return fmt.Errorf("saving the mutated objects: %w", err)
	}
	return nil
}

// fileStem makes a name safe as a file name. It cannot lead out of the folder, and it is in lower case so that
// one name does not overwrite another's file on a file system that ignores case.
func fileStem(name string) string {
	stem := strings.Map(func(r rune) rune {
		if r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' || r == '.') {
			return unicode.ToLower(r)
		}
		return '_'
	}, name)
	return cmp.Or(strings.TrimLeft(stem[:min(len(stem), maxFileStem)], "."), "unnamed")
}

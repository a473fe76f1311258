package command

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
)

// savedFiles is --save, which writes a result again in the format that each file's extension names.
type savedFiles struct{ formats, paths []string }

func (s *savedFiles) register(flags *pflag.FlagSet) {
	flags.StringArrayVar(&s.paths, "save", nil, "also write a `file` whose name ends in "+s.extensions()+"; repeatable")
}

func (s *savedFiles) extensions() string {
	last := len(s.formats) - 1
	return "." + strings.Join(s.formats[:last], ", .") + " or ." + s.formats[last]
}

func (s *savedFiles) check() error {
	for _, path := range s.paths {
		if !slices.Contains(s.formats, formatOf(path)) {
			return fmt.Errorf("--save %s: the name must end in %s", path, s.extensions())
		}
		if err := checkFolderOf("--save", path); err != nil {
			return err
		}
	}
	return nil
}

func checkFolderOf(flag, path string) error {
	if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
		return fmt.Errorf("%s %s: there is no folder %s", flag, path, filepath.Dir(path))
	}
	return nil
}

func formatOf(path string) string {
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
}

func (s *savedFiles) write(write func(format string, to io.Writer) error) (problems error) {
	for _, path := range s.paths {
		if err := report.WriteFile(path, 0o666, func(file io.Writer) error { return write(formatOf(path), file) }); err != nil {
			problems = errors.Join(problems, fmt.Errorf("--save: %w", err))
		}
	}
	return problems
}

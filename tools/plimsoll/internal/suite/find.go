package suite

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// Find returns the files called name under each path, hidden folders included, and each once.
// A path that is itself a file is taken whatever its name.
func Find(paths []string, name string) ([]string, error) {
	var files []string
	seen := map[string]bool{}
	add := func(file string) {
		file = filepath.Clean(file)
		if !seen[file] {
			seen[file], files = true, append(files, file)
		}
	}
	for _, root := range paths {
		if err := input.CheckLocal(root); err != nil {
			return nil, err
		}
		info, err := os.Stat(root)
		if err != nil {
			return nil, input.PathError(err)
		}
		if !info.IsDir() {
			add(root)
			continue
		}
		// The separator makes the walk enter a root that is a symbolic link.
		err = filepath.WalkDir(root+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && entry.Name() == ".git":
				return filepath.SkipDir
			case !entry.IsDir() && entry.Name() == name:
				add(path)
			}
			return nil
		})
		if err != nil {
			return nil, input.PathError(err)
		}
	}
	return files, nil
}

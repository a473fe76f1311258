package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/lint"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
)

type lintCommand struct {
	format *choice
	strict bool
}

func newLint() *cobra.Command {
	l := &lintCommand{}
	cmd := &cobra.Command{
		Use:   "lint PATH...",
		Short: "Say which policies would not run here, and why",
		Long: `Compile the policies under each PATH, and say which are invalid or use something that Plimsoll
does not support, by file, line and field. For the others, show warnings, where they can get
another answer than under Kyverno, and the cluster data that the store would cache. Those
differences never change the exit code. A PATH of - is standard input.

Exit codes: 0 every policy would run, 1 one would not or a file is unreadable, 2 the command could not run.`,
		Example: `  plimsoll lint policies/
  kubectl get clusterpolicies,policies -A -o yaml | plimsoll lint -`,
		Args: needs("policy file or folder"),
		RunE: l.run,
	}
	l.format = addChoice(cmd, "output", "o", "output format", "text", "json")
	cmd.Flags().BoolVar(&l.strict, "strict", false, "fail on warnings too")
	return cmd
}

func (l *lintCommand) run(cmd *cobra.Command, paths []string) error {
	findings, err := lint.Check(&input.Reader{Stdin: cmd.InOrStdin(), Rego: true}, paths)
	if err != nil {
		return err
	}
	if len(findings) == 0 {
		return fmt.Errorf("no policy found in %s", strings.Join(paths, ", "))
	}
	err = render(cmd, l.format, report.Lint(findings).Text, report.Lint(findings).JSON)
	if err == nil && slices.ContainsFunc(findings, func(f lint.Finding) bool { return f.Status != lint.OK || l.strict && len(f.Warnings) > 0 }) {
		return errFailed
	}
	return err
}

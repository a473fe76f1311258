package command

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

type explainCommand struct {
	job
	format *choice
	all    bool
}

func newExplain() *cobra.Command {
	e := &explainCommand{}
	cmd := &cobra.Command{
		Use:   "explain (POLICY... | --server HOST:PORT) -r RESOURCE...",
		Short: "Show what each rule did to a resource, and why",
		Long: `Show the rules that fail, with the container and field, and the value wanted and found. Show what
mutations change, and count the other rules. If nothing fails, or there are only a few rules, also
say why a rule did not apply. The inputs are those of apply.

Exit codes: 0 whatever the rules found, 2 the command could not run.`,
		Example: `  plimsoll explain policies/ -r pod.yaml
  kubectl get deployment web -o yaml | plimsoll explain policies/ -r - --operation UPDATE`,
		Args: e.checkSource,
		RunE: e.explain,
	}
	e.addFlags(cmd)
	e.format = addChoice(cmd, "output", "o", "output format", "text", "json")
	cmd.Flags().BoolVar(&e.all, "all", false, "show every rule, with the values that it used and its change as a diff")
	return cmd
}

func (e *explainCommand) explain(cmd *cobra.Command, paths []string) error {
	verdicts, err := e.run(cmd, paths, true)
	if err != nil {
		return err
	}
	applied := report.Applied{Verdicts: verdicts}
	return writeOutput(cmd, cmd.OutOrStdout(), func(w io.Writer, p *terminal.Printer) error {
		if e.format.value == "json" {
			return applied.ExplainJSON(w)
		}
		return applied.ExplainText(p, e.all)
	})
}

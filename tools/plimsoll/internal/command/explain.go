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
}

func newExplain() *cobra.Command {
	e := &explainCommand{}
	cmd := &cobra.Command{
		Use:   "explain (POLICY... | --server HOST:PORT) -r RESOURCE...",
		Short: "Show what each rule did to a resource, and why",
		Long: `Show for each rule whether it matched and why not, the values that it used, the exception that
applied, and the path that failed or the change that it made. The inputs are those of apply.

Exit codes: 0 whatever the rules found, 2 the command could not run.`,
		Example: `  plimsoll explain policies/ -r pod.yaml
  kubectl get deployment web -o yaml | plimsoll explain policies/ -r - --operation UPDATE`,
		Args: e.checkSource,
		RunE: e.explain,
	}
	e.addFlags(cmd)
	e.format = addChoice(cmd, "output", "o", "output format", "text", "json")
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
		return applied.ExplainText(p)
	})
}

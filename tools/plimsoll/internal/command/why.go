package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"sigs.k8s.io/yaml"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/remote"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

type whyCommand struct {
	server    remote.Flags
	format    *choice
	namespace string
	exception bool
	lifetime  time.Duration
}

func newWhy() *cobra.Command {
	w := &whyCommand{}
	cmd := &cobra.Command{
		Use:   "why (ID | KIND/NAME)",
		Short: "Say why a request was denied",
		Long: `Say why a request was denied: who made it, which rules it broke, and in which field. The ID comes
with the denial, as a warning. With KIND/NAME, it is the latest denial of that object or of its Pods.

Exit codes: 0 the decision was shown, 2 it is no longer held or the command could not run.`,
		Example: `  plimsoll why k7f3qa-12
  plimsoll why deployment/web -n shop
  plimsoll why k7f3qa-12 --exception > exception.yaml`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("give the ID from a denial's warning, or KIND/NAME; 'plimsoll decisions' lists them, and see '%s --help'", cmd.CommandPath())
			}
			return nil
		},
		RunE: w.run,
	}
	flags := cmd.Flags()
	w.server.Register(flags)
	w.format = addChoice(cmd, "output", "o", "output format", "text", "json")
	flags.StringVarP(&w.namespace, "namespace", "n", "", "the `namespace` of KIND/NAME; by default that of the kubeconfig's context")
	flags.BoolVar(&w.exception, "exception", false, "print the narrowest PolicyException that would admit the workload")
	flags.DurationVar(&w.lifetime, "expires-in", defaultExceptionLifetime, "how long that exception is to last")
	return cmd
}

func (w *whyCommand) run(cmd *cobra.Command, args []string) error {
	if w.lifetime <= 0 {
		return errors.New("--expires-in must be positive")
	}
	client, err := w.server.Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer client.Close()
	request := &policyv1.GetDecisionRequest{Id: strings.TrimSpace(args[0]), IncludeInput: w.format.value == "json"}
	if kind, name, isObject := strings.Cut(request.GetId(), "/"); isObject {
		if request.Id, err = w.latestDenial(cmd.Context(), client, kind, name); err != nil {
			return err
		}
	}
	if w.exception {
		request.ExceptionLifetime = durationpb.New(w.lifetime)
	}
	answer, err := client.Decisions.GetDecision(cmd.Context(), request)
	if err != nil {
		return err
	}
	notes := printer(cmd, cmd.ErrOrStderr())
	err = writeOutput(cmd, cmd.OutOrStdout(), func(out io.Writer, p *terminal.Printer) error {
		switch {
		case w.format.value == "json":
			return report.WriteProtoJSON(out, answer)
		case w.exception:
			return writeExceptions(out, notes, answer)
		}
		writeWhy(p, notes, answer)
		return nil
	})
	return errors.Join(err, notes.Flush())
}

func (w *whyCommand) latestDenial(ctx context.Context, client *remote.Client, kind, name string) (id string, err error) {
	filter := &policyv1.DecisionFilter{Namespace: cmp.Or(w.namespace, w.server.Namespace()), Verdicts: []policyv1.Verdict{policyv1.Verdict_VERDICT_DENIED}}
	filter.Owner = ownerNamed(kind, name)
	page, err := client.Decisions.ListDecisions(ctx, &policyv1.ListDecisionsRequest{Filter: filter, PageSize: 1})
	switch {
	case err != nil:
		return "", err
	case len(page.GetDecisions()) > 0:
		return page.GetDecisions()[0].GetId(), nil
	}
	problem := fmt.Sprintf("no denial of %s/%s is held", kind, name)
	if filter.GetNamespace() != "" {
		problem += " in " + filter.GetNamespace()
	}
	// The kind may be a plural or short name that only the cluster knows, as for a custom resource.
	filter.Owner.Kind = ""
	if others, err := client.Decisions.ListDecisions(ctx, &policyv1.ListDecisionsRequest{Filter: filter, PageSize: 1}); err == nil && len(others.GetDecisions()) > 0 {
		other := others.GetDecisions()[0]
		held := other.GetOwner().GetKind()
		if other.GetSubject().GetName() == name {
			held = other.GetSubject().GetKind()
		}
		problem += fmt.Sprintf(", but one of %s/%s is", held, name)
	}
	return "", errors.New(strings.Join(append([]string{problem}, gapsOf(page.GetCoverage())...), "; "))
}

func writeWhy(p, notes *terminal.Printer, answer *policyv1.GetDecisionResponse) {
	record := answer.GetDecision()
	report.Why(p, record, remote.ResultsOf(record))
	if record.GetVerdict() == policyv1.Verdict_VERDICT_DENIED && len(record.GetResults()) > 0 {
		p.Line(terminal.Faint.Of("If it cannot be fixed yet, add --exception to print a PolicyException for it."))
	}
	for _, text := range record.GetNotes() {
		note(notes, "%s", text)
	}
	if record.GetRevision() != answer.GetCurrentRevision() {
		note(notes, "some policy or exception has changed since; this is how the request was judged then")
	}
}

func writeExceptions(out io.Writer, notes *terminal.Printer, answer *policyv1.GetDecisionResponse) error {
	if problem := answer.GetExceptionError(); problem != "" {
		return fmt.Errorf("no exception can be written: %s", problem)
	}
	for _, exception := range answer.GetExceptionsJson() {
		document, err := yaml.JSONToYAML([]byte(exception))
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(out, "---\n%s", document); err != nil {
			return err
		}
	}
	if answer.GetExceptionsNotHonoured() {
		note(notes, "this Plimsoll honours no exceptions yet; an administrator can name a namespace for them in the chart's policies.exceptionNamespaces")
	}
	return nil
}

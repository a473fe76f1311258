package command

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/remote"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

type decisionsCommand struct {
	server                  remote.Flags
	format                  *choice
	namespace, policy, user string
	verdicts                []string
	allNamespaces, follow   bool
	since                   time.Duration
	limit                   int
}

func newDecisions() *cobra.Command {
	d := &decisionsCommand{}
	cmd := &cobra.Command{
		Use:   "decisions [KIND/NAME]",
		Short: "List or follow what the webhooks have decided",
		Long: `List the recent denials, warnings and errors of all replicas, the newest last. Of allowed requests
only a sample is kept, which --policy or --verdict allowed shows.

Exit codes: 0 whatever was decided, 2 the command could not run.`,
		Example: `  plimsoll decisions -n shop
  plimsoll decisions -A --policy disallow-privileged --follow
  plimsoll decisions --user alice --verdict denied --since 1h -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: d.run,
	}
	flags := cmd.Flags()
	d.server.Register(flags)
	d.format = addChoice(cmd, "output", "o", "output format", "text", "json")
	flags.StringVarP(&d.namespace, "namespace", "n", "", "only this `namespace`; by default that of the kubeconfig's context, if it names one")
	flags.BoolVarP(&d.allNamespaces, "all-namespaces", "A", false, "every namespace, and cluster-scoped objects")
	flags.StringVar(&d.policy, "policy", "", "only those in which the policy of this `name` failed or gave an error")
	flags.StringVar(&d.user, "user", "", "only the requests of this `user`")
	flags.StringSliceVar(&d.verdicts, "verdict", nil, "only these `verdicts`: denied, warned, error, allowed")
	complete(cmd, "verdict", "denied", "warned", "error", "allowed")
	flags.DurationVar(&d.since, "since", 0, "only those that are at most this old")
	flags.IntVar(&d.limit, "limit", 50, "list at most this many of the newest; 0 is all")
	flags.BoolVarP(&d.follow, "follow", "f", false, "go on with new ones until Ctrl-C; JSON then has one decision on each line")
	return cmd
}

func (d *decisionsCommand) filter(args []string) (*policyv1.DecisionFilter, error) {
	switch {
	case d.allNamespaces && d.namespace != "":
		return nil, errors.New("give --namespace or --all-namespaces, not both")
	case d.limit < 0 || d.since < 0:
		return nil, errors.New("--limit and --since must not be negative")
	}
	filter := &policyv1.DecisionFilter{Policy: d.policy, Username: d.user}
	if !d.allNamespaces {
		filter.Namespace = cmp.Or(d.namespace, d.server.Namespace())
	}
	if d.since > 0 {
		filter.Since = timestamppb.New(time.Now().Add(-d.since))
	}
	if len(args) > 0 {
		kind, name, found := strings.Cut(args[0], "/")
		if !found {
			return nil, fmt.Errorf("%q is not of the form KIND/NAME; for one decision, use plimsoll why", args[0])
		}
		filter.Owner = ownerNamed(kind, name)
	}
	names := d.verdicts
	// The failures of a policy that only audits are among the allowed requests.
	if len(names) == 0 && d.policy == "" {
		names = []string{"denied", "warned", "error"}
	}
	for _, name := range names {
		verdict := policyv1.Verdict(policyv1.Verdict_value["VERDICT_"+strings.ToUpper(name)])
		if verdict == policyv1.Verdict_VERDICT_UNSPECIFIED {
			return nil, fmt.Errorf("--verdict: expected denied, warned, error or allowed, got %q", name)
		}
		filter.Verdicts = append(filter.Verdicts, verdict)
	}
	return filter, nil
}

func (d *decisionsCommand) run(cmd *cobra.Command, args []string) error {
	filter, err := d.filter(args)
	if err != nil {
		return err
	}
	client, err := d.server.Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer client.Close()
	out := &decisionWriter{cmd: cmd, isJSON: d.format.value == "json", notes: printer(cmd, cmd.ErrOrStderr())}
	records, err := d.list(cmd, client, filter, out)
	if err != nil {
		return err
	}
	if !d.follow {
		return errors.Join(out.writeAll(records), out.notes.Flush())
	}
	if err := out.writeMore(records); err != nil {
		return err
	}
	if len(records) > 0 {
		filter.Since = remote.JustAfter(records[len(records)-1])
	} else if filter.GetSince() == nil {
		// There were none, so all that the watch finds are new.
		filter.Since = timestamppb.New(time.Unix(0, 0))
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	return client.Follow(ctx, filter, func(message *policyv1.WatchDecisionsResponse) error {
		out.noteGaps(message.GetCoverage())
		return out.writeMore(message.GetDecisions())
	})
}

// list returns the newest, in the order in which they were made.
func (d *decisionsCommand) list(cmd *cobra.Command, client *remote.Client, filter *policyv1.DecisionFilter, out *decisionWriter) (records []*policyv1.DecisionRecord, _ error) {
	for page, err := range client.Pages(cmd.Context(), &policyv1.ListDecisionsRequest{Filter: filter, PageSize: int32(min(d.limit, math.MaxInt32))}) {
		if err != nil {
			return nil, err
		}
		out.noteGaps(page.GetCoverage())
		if records = append(records, page.GetDecisions()...); d.limit == 0 || len(records) < d.limit {
			continue
		}
		if len(records) > d.limit || page.GetNextPageToken() != "" {
			note(out.notes, "there are older ones; --limit 0 lists them all")
		}
		records = records[:d.limit]
		break
	}
	slices.Reverse(records)
	return records, nil
}

// gapsOf says what a list lacks.
func gapsOf(coverage *policyv1.Coverage) (gaps []string) {
	if coverage.GetOwnOnly() {
		gaps = append(gaps, "you see only your own requests; with -n and a namespace that you may edit, you also see those of controllers and others")
	}
	if count := coverage.GetUnreachableReplicas(); count > 0 {
		gaps = append(gaps, fmt.Sprintf("%d of admission's replicas did not answer, so some decisions may be missing", count))
	}
	return gaps
}

type decisionWriter struct {
	cmd     *cobra.Command
	isJSON  bool
	notes   *terminal.Printer
	gaps    []string
	columns terminal.Columns
}

// noteGaps notes each when it begins.
func (w *decisionWriter) noteGaps(coverage *policyv1.Coverage) {
	before := w.gaps
	w.gaps = gapsOf(coverage)
	for _, gap := range w.gaps {
		if !slices.Contains(before, gap) {
			note(w.notes, "%s", gap)
		}
	}
}

func (w *decisionWriter) writeAll(records []*policyv1.DecisionRecord) error {
	if !w.isJSON {
		if len(records) == 0 {
			note(w.notes, "no such decision is held")
		}
		return w.writeMore(records)
	}
	return writeOutput(w.cmd, w.cmd.OutOrStdout(), func(out io.Writer, _ *terminal.Printer) error {
		list := report.NewJSONList(out)
		for _, record := range records {
			encoded, err := report.ProtoJSON(record)
			if err == nil {
				err = list.Add(encoded)
			}
			if err != nil {
				return err
			}
		}
		return list.End()
	})
}

func (w *decisionWriter) writeMore(records []*policyv1.DecisionRecord) error {
	if err := w.notes.Flush(); err != nil || len(records) == 0 {
		return err
	}
	if w.isJSON {
		return writeJSONLines(w.cmd.OutOrStdout(), records)
	}
	var rows [][]terminal.Span
	if w.columns == nil {
		rows = append(rows, report.DecisionHeader())
	}
	for _, record := range records {
		rows = append(rows, report.DecisionRow(record))
	}
	for _, row := range rows {
		w.columns = w.columns.Widened(row)
	}
	p := printer(w.cmd, w.cmd.OutOrStdout())
	for _, row := range rows {
		p.Row(w.columns, "", row)
	}
	return p.Flush()
}

func writeJSONLines(out io.Writer, records []*policyv1.DecisionRecord) error {
	for _, record := range records {
		encoded, err := report.ProtoJSON(record)
		if err == nil {
			err = json.NewEncoder(out).Encode(encoded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

package command

import (
	"errors"

	"github.com/spf13/cobra"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/remote"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
)

type statusCommand struct {
	server remote.Flags
	format *choice
}

func newStatus() *cobra.Command {
	s := &statusCommand{}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each service, and what it subscribes to",
		Long: `Show each service with the age of its snapshot, and every subscription with its objects, its
bytes and the policies that cause it.

Exit codes: 0 all is current, 1 a store or subscription is not, 2 the command could not run.`,
		Example: `  plimsoll status
  plimsoll status --state-dir /tmp/plimsoll
  plimsoll status --server localhost:9444 --ca-file ca.crt --kubeconfig ~/.kube/config -o json`,
		Args: cobra.NoArgs,
		RunE: s.status,
	}
	s.server.Register(cmd.Flags())
	s.format = addChoice(cmd, "output", "o", "output format", "text", "json")
	return cmd
}

func (s *statusCommand) status(cmd *cobra.Command, _ []string) error {
	client, err := s.server.Connect(cmd.Context())
	if err != nil {
		return err
	}
	defer client.Close()
	answer, err := client.API.GetStatus(cmd.Context(), &policyv1.GetStatusRequest{})
	notes := printer(cmd, cmd.ErrOrStderr())
	if remote.IsRefusal(err) {
		note(notes, "the services and their subscriptions are withheld: %v", err)
		answer, err = client.API.GetStatus(cmd.Context(), &policyv1.GetStatusRequest{SummaryOnly: true})
	}
	if err != nil {
		return err
	}
	status := report.Status{GetStatusResponse: answer}
	err = errors.Join(render(cmd, s.format, status.Text, status.JSON), notes.Flush())
	if err == nil && !status.Healthy() {
		return errFailed
	}
	return err
}

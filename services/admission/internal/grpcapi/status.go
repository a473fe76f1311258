package grpcapi

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/version"
)

const usageTimeout = 5 * time.Second

// GetStatus implements the gRPC method. It answers before the policies are loaded too, since it tells why they are not.
func (s *Server) GetStatus(ctx context.Context, request *policyv1.GetStatusRequest) (*policyv1.GetStatusResponse, error) {
	response := &policyv1.GetStatusResponse{Version: version.String()}
	_, response.Snapshot, _ = s.current()
	if request.GetSummaryOnly() {
		return response, nil
	}
	if err := s.config.Guard.Check(ctx, callerOf(ctx), callerauth.Right{Verb: "list", Group: group, Resource: "subscriptions"}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	var probing sync.WaitGroup
	defer probing.Wait()
	if s.config.VerifierAddr != "" {
		verifier := &policyv1.ImageVerifierStatus{Address: s.config.VerifierAddr}
		response.ImageVerifier = verifier
		probing.Go(func() {
			if err := s.config.ProbeVerifier(ctx); err != nil {
				verifier.Error = text(err.Error())
			}
		})
	}
	for _, usage := range s.config.Usage(ctx) {
		response.Stores = append(response.Stores, s.storeOf(usage))
	}
	return response, nil
}

func (s *Server) storeOf(usage storeclient.Usage) *policyv1.StoreStatus {
	if usage.Err != nil {
		return &policyv1.StoreStatus{Address: usage.Address, Error: text(status.Convert(usage.Err).Message())}
	}
	answer := usage.Answer
	store := &policyv1.StoreStatus{Address: usage.Address, SourceAge: answer.GetSourceAge(), Watches: answer.GetWatches(), Bytes: answer.GetBytes()}
	var replica *policyv1.ServiceStatus
	for _, one := range answer.GetSubscriptions() {
		if replica == nil || replica.GetName() != one.GetService() || replica.GetAddress() != one.GetPeer() {
			replica = &policyv1.ServiceStatus{Name: one.GetService(), Address: one.GetPeer()}
			store.Services = append(store.Services, replica)
		}
		if age := one.GetAge(); age != nil && age.AsDuration() >= replica.GetSnapshotAge().AsDuration() {
			replica.SnapshotAge = age
		}
		replica.Subscriptions = append(replica.Subscriptions, s.subscriptionOf(one))
	}
	for _, name := range slices.Sorted(maps.Keys(answer.GetDeparted())) {
		store.Services = append(store.Services, &policyv1.ServiceStatus{Name: name, SnapshotAge: answer.GetDeparted()[name]})
	}
	return store
}

func (s *Server) subscriptionOf(usage *storev1.SubscriptionUsage) *policyv1.Subscription {
	asked := usage.GetRequest()
	wire := &policyv1.Subscription{
		Group: asked.GetGroup(), Version: asked.GetVersion(), Resource: asked.GetResource(), Namespace: asked.GetNamespace(),
		LabelSelector: asked.GetLabelSelector(), Names: asked.GetNames(), NameCount: usage.GetNameCount(),
		State:   strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(usage.GetState().String(), "STATE_")), "_", " "),
		Message: usage.GetMessage(), Age: usage.GetAge(), Objects: usage.GetObjects(), Bytes: usage.GetBytes(),
	}
	if usage.GetService() == "admission" {
		wire.Causes = s.config.Readers(storeclient.Subscription{
			Group: asked.GetGroup(), Version: asked.GetVersion(), Resource: asked.GetResource(), Namespace: asked.GetNamespace(),
			LabelSelector: asked.GetLabelSelector(), Names: asked.GetNames(), Reason: asked.GetReason(),
		})
	}
	if len(wire.GetCauses()) == 0 {
		wire.Causes = []string{asked.GetReason()}
	}
	return wire
}

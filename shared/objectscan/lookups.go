package objectscan

import (
	"context"
	"errors"
	"net"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// lookups stands between one object's evaluation and the cluster, and notes when the API server is too busy to
// answer or out of reach. Reporting that as each policy's error would rewrite every report, and then write it back.
type lookups struct {
	objects    policy.Objects
	api        policy.API
	unanswered error
}

func watchLookups(env *policy.Env) *lookups {
	l := &lookups{objects: env.Objects, api: env.API}
	if env.Objects != nil {
		env.Objects = l
	}
	if env.API != nil {
		env.API = l
	}
	return l
}

func (l *lookups) Read(ctx context.Context, query policy.Query) (map[string]any, error) {
	object, err := l.objects.Read(ctx, query)
	l.note(err)
	return object, err
}

func (l *lookups) Call(ctx context.Context, method, path string, body any) (any, error) {
	answer, err := l.api.Call(ctx, method, path, body)
	l.note(err)
	return answer, err
}

// note leaves a refusal, or a dead aggregated API, as the error of the policies that depend on it.
func (l *lookups) note(err error) {
	_, unreachable := errors.AsType[*net.OpError](err)
	if unreachable || errors.Is(err, context.DeadlineExceeded) || apierrors.IsTooManyRequests(err) || apierrors.IsTimeout(err) {
		l.unanswered = err
	}
}

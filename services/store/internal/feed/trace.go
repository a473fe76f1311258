package feed

import (
	"context"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// change is the trace of one object on its way into a feed's views. It begins only if a traced view finds the object
// changed, so that a status write or a repeated list leaves none.
type change struct {
	span   trace.Span
	parent string
}

// note keeps the trace with the view, for its subscribers to continue.
func (c *change) note(target Target, v *view, key string, object *Object) {
	if c.span == nil {
		resource := schema.GroupResource{Group: target.Group, Resource: target.Resource}
		var ctx context.Context
		ctx, c.span = tracing.Root(context.Background(), "change", tracing.About(resource.String(), object.Namespace, object.Name)...)
		c.parent = tracing.Parent(ctx)
	}
	if c.parent == "" {
		delete(v.traces, key)
	} else {
		if v.traces == nil {
			v.traces = map[string]string{}
		}
		v.traces[key] = c.parent
	}
}

func (c *change) end() {
	if c.span != nil {
		c.span.End()
	}
}

package template

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

// podPath is the spelling that autogen moves into a controller's Pod template. Policies write
// request."object".metadata on purpose, to reach the controller's own.
var podPath = regexp.MustCompile(`request\.(?:object|oldObject)\.(?:spec|metadata(?:\.namespace\b)?)`)

// Variable is one expression.
type Variable struct {
	Source     string
	Expression *jmespath.Expression
	// InPlace marks {{@}}, which reads from request.object the field that it stands in.
	InPlace bool
	// builtFrom is set if the expression was put together during a request.
	builtFrom *text
	// inPodTemplate caches the results of InPodTemplate by path. It is nil if the expression reads neither spec nor metadata.
	inPodTemplate *sync.Map
}

func compileVariable(source string) (Variable, error) {
	expression, err := jmespath.Compile(source)
	if err != nil {
		return Variable{}, fmt.Errorf("invalid expression %.200q: %w", source, err)
	}
	v := Variable{Source: source, Expression: expression}
	if strings.Contains(source, "bject.spec") || strings.Contains(source, "bject.metadata") {
		v.inPodTemplate = &sync.Map{}
	}
	return v, nil
}

// InPodTemplate returns the variable as it reads for a controller whose Pod template is at the
// given path. It compiles on first use, since most Pod rules never meet some controllers.
func (v Variable) InPodTemplate(path []string) (Variable, error) {
	if v.inPodTemplate == nil || len(path) == 0 {
		return v, nil
	}
	prefix := strings.Join(path, ".")
	known, _ := v.inPodTemplate.Load(prefix)
	if moved, ok := known.(Variable); ok {
		return moved, nil
	}
	moved, err := compileVariable(podPath.ReplaceAllStringFunc(v.Source, func(written string) string {
		// A template has no namespace: its Pods get the controller's.
		if strings.HasSuffix(written, ".namespace") {
			return written
		}
		last := strings.LastIndexByte(written, '.')
		return written[:last+1] + prefix + written[last:]
	}))
	if err == nil {
		v.inPodTemplate.Store(prefix, moved)
	}
	return moved, err
}

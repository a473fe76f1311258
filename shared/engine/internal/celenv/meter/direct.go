package meter

import (
	"maps"
	"math"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
)

// Most expressions only select fields, loop and compare. Such an expression also has a direct form, which works on the JSON
// values themselves, where cel-go wraps each one and looks up each name. The direct form charges what the planned one does.
// It knows no errors: on anything unusual it gives up, and cel-go evaluates the expression from the start.

const (
	// maxLocals is two for each level of loops.
	maxLocals = 8
	// maxDirectVariables is the number of bits in Direct.known.
	maxDirectVariables = 64
)

// Direct is the state of the direct evaluations in one scope.
type Direct struct {
	run   *eval.Run
	frame *interpreter.ExecutionFrame
	// locals holds the element and the result so far of each loop.
	locals    [maxLocals]any
	variables []any
	// known has a bit for each of variables that is set.
	known uint64
}

// Reset starts a scope, whose names frame resolves.
func (d *Direct) Reset(run *eval.Run, frame *interpreter.ExecutionFrame) {
	d.run, d.frame, d.known = run, frame, 0
}

// Variable returns the value of one of the policy's variables, if a direct evaluation has worked it out.
func (d *Direct) Variable(index int) (ref.Val, bool) {
	if index >= maxDirectVariables || d.known&(1<<index) == 0 {
		return nil, false
	}
	return celvalue.Of(d.variables[index]), true
}

// EvalDirectly is Eval by the direct form. If there is none, or it gives up, the result is nil and nothing has been charged.
func (p Program) EvalDirectly(d *Direct) (result ref.Val) {
	if p.direct == nil {
		return nil
	}
	budget, known := *d.run.Budget, d.known
	defer func() {
		// cel-go will call the function that panicked again, and report that.
		if recover() != nil || result == nil {
			*d.run.Budget, d.known = budget, known
		}
	}()
	value, ok := p.evalDirect(d)
	if err := d.run.Budget.Err(); err != nil {
		return types.WrapErr(err)
	}
	if !ok {
		return nil
	}
	return celvalue.Of(value)
}

func (p Program) evalDirect(d *Direct) (any, bool) {
	if d.run.Budget.Step(p.steps) != nil {
		return nil, false
	}
	return p.direct.eval(d)
}

// directNode is a piece of a direct form.
type directNode interface {
	// eval returns JSON, or a CEL value that has no JSON form. If it gives up, ok is false.
	eval(d *Direct) (value any, ok bool)
	// trace notes what the node reads, and returns where in the object its value can come from.
	trace(t *tracer) []source
}

// fromCEL unwraps the scalars that nodes work on. Any other value can only be handed to a function.
func fromCEL(value any) (any, bool) {
	switch v := value.(type) {
	case types.Bool:
		return bool(v), true
	case types.String:
		return string(v), true
	case types.Int:
		return int64(v), true
	case types.Null:
		return nil, true
	case *types.Err, *types.Unknown:
		return nil, false
	default:
		return value, true
	}
}

type constant struct{ value any }

func (n *constant) eval(*Direct) (any, bool) { return n.value, true }

// input is object, oldObject, params or request.
type input string

func (n input) eval(d *Direct) (any, bool) { return d.frame.Activation.ResolveName(string(n)) }

// local is an index of Direct.locals.
type local int

func (n local) eval(d *Direct) (any, bool) { return d.locals[n], true }

type variable struct {
	index   int
	program Program
}

func (n *variable) eval(d *Direct) (any, bool) {
	if d.known&(1<<n.index) != 0 {
		return d.variables[n.index], true
	}
	value, ok := n.program.evalDirect(d)
	if missing := n.index + 1 - len(d.variables); missing > 0 {
		d.variables = append(d.variables, make([]any, missing)...)
	}
	if ok {
		d.variables[n.index] = value
		d.known |= 1 << n.index
	}
	return value, ok
}

// path selects fields and elements. If one is optional, only orValue and presence may evaluate it.
type path struct {
	base  directNode
	steps []pathStep
}

type pathStep struct {
	// key is set unless the step is a field whose name is fixed.
	key  directNode
	name string
	// mayLack is set from the first optional step on.
	mayLack bool
}

func (n *path) eval(d *Direct) (any, bool) {
	value, _, ok := n.find(d)
	return value, ok
}

func (n *path) find(d *Direct) (value any, found, ok bool) {
	if value, ok = n.base.eval(d); !ok {
		return nil, false, false
	}
	for i := range n.steps {
		step := &n.steps[i]
		switch fields, isObject := value.(map[string]any); {
		case step.key != nil:
			value, found, ok = index(d, value, step.key)
		case isObject:
			value, found = fields[step.name]
		default:
			return nil, false, value == nil && step.mayLack
		}
		if !ok || !found {
			return nil, false, ok && step.mayLack
		}
	}
	return value, true, true
}

func index(d *Direct, container any, keyNode directNode) (value any, found, ok bool) {
	key, ok := keyNode.eval(d)
	if !ok {
		return nil, false, false
	}
	switch key := key.(type) {
	case string:
		fields, isObject := container.(map[string]any)
		value, found = fields[key]
		return value, found, isObject && len(key) <= shortText
	case int64:
		items, isList := container.([]any)
		if isList && key >= 0 && key < int64(len(items)) {
			return items[key], true, true
		}
		return nil, false, isList
	default:
		return nil, false, false
	}
}

// presence is has(), and hasValue().
type presence struct{ *path }

func (n presence) eval(d *Direct) (any, bool) {
	_, found, ok := n.find(d)
	return found, ok
}

type withDefault struct {
	*path
	fallback directNode
}

func (n *withDefault) eval(d *Direct) (any, bool) {
	value, found, ok := n.find(d)
	if ok && !found {
		return n.fallback.eval(d)
	}
	_, isOptional := value.(*types.Optional)
	return value, ok && !isOptional
}

func truthOf(d *Direct, n directNode) (truth, ok bool) {
	value, ok := n.eval(d)
	truth, isBool := value.(bool)
	return truth, ok && isBool
}

// logical is || if stopAt is true, and else &&.
type logical struct {
	left, right directNode
	stopAt      bool
}

func (n *logical) eval(d *Direct) (any, bool) {
	if truth, ok := truthOf(d, n.left); !ok || truth == n.stopAt {
		return truth, ok
	}
	return truthOf(d, n.right)
}

type not struct{ operand directNode }

func (n *not) eval(d *Direct) (any, bool) {
	truth, ok := truthOf(d, n.operand)
	return !truth, ok
}

type conditional struct{ test, then, otherwise directNode }

func (n *conditional) eval(d *Direct) (any, bool) {
	switch truth, ok := truthOf(d, n.test); {
	case !ok:
		return nil, false
	case truth:
		return n.then.eval(d)
	default:
		return n.otherwise.eval(d)
	}
}

// operands are those of a binary operator.
type operands struct{ left, right directNode }

func (n *operands) both(d *Direct) (left, right any, ok bool) {
	if left, ok = n.left.eval(d); ok {
		right, ok = n.right.eval(d)
	}
	return left, right, ok
}

// planned leaves the less common cases of an operator to the function that cel-go's plan has.
func planned(d *Direct, function binaryFunc, left, right any) (any, bool) {
	return fromCEL(function(d.frame, celvalue.Of(left), celvalue.Of(right)))
}

// isPlainScalar is true of the values that CEL compares as Go does, at no charge.
func isPlainScalar(value any) bool {
	switch v := value.(type) {
	case string:
		return len(v) <= shortText
	case bool, int64, nil:
		return true
	default:
		return false
	}
}

type equality struct {
	operands
	want bool
}

func (n *equality) eval(d *Direct) (any, bool) {
	switch left, right, ok := n.both(d); {
	case !ok:
		return nil, false
	case isPlainScalar(left) && isPlainScalar(right):
		return (left == right) == n.want, true
	default:
		return planned(d, equals(n.want), left, right)
	}
}

type membership struct{ operands }

func (n *membership) eval(d *Direct) (any, bool) {
	element, container, ok := n.both(d)
	if !ok {
		return nil, false
	}
	items, isList := container.([]any)
	if isList && isPlainScalar(element) && !slices.ContainsFunc(items, func(item any) bool { return !isPlainScalar(item) }) {
		return slices.Contains(items, element), d.run.Budget.Step(len(items)) == nil
	}
	return planned(d, in, element, container)
}

type addition struct {
	operands
	// appends is set if the left side is a loop's own result, which nothing else refers to.
	appends bool
}

func (n *addition) eval(d *Direct) (any, bool) {
	left, right, ok := n.both(d)
	if !ok {
		return nil, false
	}
	first, leftIsList := left.([]any)
	second, rightIsList := right.([]any)
	switch count, isCount := left.(int64); {
	case isCount && right == int64(1) && count < math.MaxInt64:
		return count + 1, true
	case !leftIsList || !rightIsList:
		if n.appends {
			return nil, false
		}
		return planned(d, add(false), left, right)
	case len(second) == 0:
		return left, true
	case n.appends:
		return append(first, second...), true
	case d.run.Budget.Alloc(2*bytesPerList+(len(first)+len(second))*celvalue.BytesPerValue) != nil:
		return nil, false
	default:
		return slices.Concat(first, second), true
	}
}

type sizeOf struct{ operand directNode }

func (n *sizeOf) eval(d *Direct) (any, bool) {
	value, ok := n.operand.eval(d)
	if items, isList := value.([]any); isList || !ok {
		return int64(len(items)), ok
	}
	return fromCEL(size(d.frame, celvalue.Of(value)))
}

type listOf []directNode

func (n listOf) eval(d *Direct) (any, bool) {
	if d.run.Budget.Alloc(bytesPerList+len(n)*celvalue.BytesPerValue) != nil {
		return nil, false
	}
	items := make([]any, len(n))
	for i, item := range n {
		var ok bool
		if items[i], ok = item.eval(d); !ok {
			return nil, false
		}
	}
	return items, true
}

// pureCall is a call of one of cel-go's or Kubernetes' functions, which charges for itself.
type pureCall struct {
	function Function
	args     []directNode
}

func (n *pureCall) eval(d *Direct) (any, bool) {
	values := make([]ref.Val, len(n.args))
	for i, arg := range n.args {
		value, ok := arg.eval(d)
		if !ok {
			return nil, false
		}
		values[i] = celvalue.Of(value)
	}
	result, err := n.function(d.run, values)
	if err != nil {
		return nil, false
	}
	return fromCEL(result)
}

// loop is all, exists, exists_one, map or filter. Its element is locals[slot], and its result so far the next one.
type loop struct {
	over, condition, step, result directNode
	initial                       any
	slot                          int
	// steps is what one iteration costs.
	steps int
}

func (n *loop) eval(d *Direct) (any, bool) {
	items, ok := n.items(d)
	if !ok {
		return nil, false
	}
	// A variable's loop can run inside another loop that has the same slots.
	element, soFar := &d.locals[n.slot], &d.locals[n.slot+1]
	outerElement, outerSoFar := *element, *soFar
	*soFar = n.initial
	for _, *element = range items {
		if d.run.Budget.Step(n.steps) != nil {
			return nil, false
		}
		goesOn, ok := truthOf(d, n.condition)
		if ok && !goesOn {
			break
		}
		if ok {
			*soFar, ok = n.step.eval(d)
		}
		if !ok {
			return nil, false
		}
	}
	result, ok := n.result.eval(d)
	*element, *soFar = outerElement, outerSoFar
	return result, ok
}

// items returns a list's elements, or an object's keys as inOrder does.
func (n *loop) items(d *Direct) ([]any, bool) {
	value, ok := n.over.eval(d)
	fields, isObject := value.(map[string]any)
	if !ok || !isObject {
		items, isList := value.([]any)
		return items, ok && isList
	}
	if d.run.Budget.Step(stepsPerKey*len(fields)) != nil {
		return nil, false
	}
	keys := make([]any, 0, len(fields))
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if len(key) > shortText {
			return nil, false
		}
		keys = append(keys, key)
	}
	return keys, true
}

package library

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
)

// ServiceAccountType names the result of parseServiceAccount, which has a Name and a Namespace.
const ServiceAccountType = "user.ServiceAccount"

func valueFunctions() []overload {
	text, instant, items := types.StringType, types.TimestampType, types.NewListType(types.DynType)
	return []overload{
		{"parseServiceAccount user.parseServiceAccount", takes(text), types.NewObjectType(ServiceAccountType), parseServiceAccount},
		{"listObjToMap transform.listObjToMap", takes(items, items, text, text), types.DynType, listObjToMap},
		{"math.round", takes(types.DynType, types.IntType), types.DoubleType, round},
		{"time.now", nil, instant, func(run *eval.Run, _ []ref.Val) (any, error) {
			return types.Timestamp{Time: run.Clock().UTC()}, nil
		}},
		{"time.truncate", takes(instant, types.DurationType), instant, func(_ *eval.Run, args []ref.Val) (any, error) {
			t, _ := args[0].(types.Timestamp)
			unit, _ := args[1].(types.Duration)
			return types.Timestamp{Time: t.Truncate(unit.Duration)}, nil
		}},
		{"time.toCron", takes(instant), text, func(_ *eval.Run, args []ref.Val) (any, error) {
			t, _ := args[0].(types.Timestamp)
			return fmt.Sprintf("%d %d %d %d %d", t.Minute(), t.Hour(), t.Day(), t.Month(), t.Weekday()), nil
		}},
	}
}

// parseServiceAccount gives empty strings for any other kind of user.
func parseServiceAccount(run *eval.Run, args []ref.Val) (any, error) {
	rest, isAccount := strings.CutPrefix(str(args[0]), "system:serviceaccount:")
	namespace, name, hasName := strings.Cut(rest, ":")
	if !isAccount || !hasName {
		namespace, name = "", ""
	}
	return charge(run, map[string]any{"Name": name, "Namespace": namespace})
}

// listObjToMap pairs a field of each object in the first list with one of the object at the same place in the second.
func listObjToMap(run *eval.Run, args []ref.Val) (any, error) {
	keys, _ := args[0].(traits.Lister)
	values, _ := args[1].(traits.Lister)
	size := celvalue.Size(keys)
	if size != celvalue.Size(values) {
		return nil, fmt.Errorf("the lists have %d and %d elements", size, celvalue.Size(values))
	}
	if err := run.Budget.Alloc(2 * size * celvalue.BytesPerValue); err != nil {
		return nil, err
	}
	object := make(map[string]any, size)
	for i := range types.Int(size) {
		keyed, hasKeys := keys.Get(i).(traits.Mapper)
		valued, hasValues := values.Get(i).(traits.Mapper)
		if !hasKeys || !hasValues {
			return nil, errors.New("every element must be a map")
		}
		key, ok := keyed.Get(args[2]).(types.String)
		if !ok {
			return nil, fmt.Errorf("element %d has no string under %.100q", i, str(args[2]))
		}
		object[string(key)] = nil
		if value, found := valued.Find(args[3]); found {
			object[string(key)] = value
		}
	}
	return object, nil
}

func round(_ *eval.Run, args []ref.Val) (any, error) {
	x, isDouble := args[0].(types.Double)
	// A field that holds 1.5 in one object can hold 2 in the next.
	if whole, isInt := args[0].(types.Int); isInt {
		x = types.Double(whole)
	} else if !isDouble {
		return nil, errors.New("the first argument must be a number")
	}
	digits, _ := args[1].(types.Int)
	return jmespath.Round(float64(x), float64(digits)), nil
}

package library

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"io"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// textFunctions calls JMESPath for the functions that it has too, so that both families of policy
// give the same answers within the same limits.
func textFunctions() ([]overload, error) {
	var errs []error
	viaJMESPath := func(source string) meter.Function {
		expression, err := jmespath.Compile(source)
		errs = append(errs, err)
		return func(run *eval.Run, args []ref.Val) (any, error) {
			input := ""
			if len(args) > 0 {
				input = str(args[0])
			}
			result, err := expression.Eval(&jmespath.Runtime{Budget: run.Budget}, input)
			return celvalue.WithDoubles(result), err
		}
	}
	text, value := types.StringType, types.DynType
	functions := []overload{
		{"md5 hash.md5", takes(text), text, viaJMESPath("md5(@)")},
		{"sha1 hash.sha1", takes(text), text, viaJMESPath("sha1(@)")},
		{"sha256 hash.sha256", takes(text), text, viaJMESPath("sha256(@)")},
		{"random random.random", nil, text, viaJMESPath("random('[0-9a-z]{8}')")},
		{"random random.random", takes(text), text, viaJMESPath("random(@)")},
		{"json.unmarshal", takes(text), value, viaJMESPath("parse_json(@)")},
		{"yaml.parse", takes(text), value, viaJMESPath("parse_yaml(@)")},
		{"x509.decode", takes(text), value, viaJMESPath("x509_decode(@)")},
		{"json.marshal", takes(value), text, marshal},
		{"gzip.compress", takes(text), types.BytesType, compress},
		{"gzip.decompress", takes(types.BytesType), text, decompress},
	}
	return functions, errors.Join(errs...)
}

func marshal(run *eval.Run, args []ref.Val) (any, error) {
	value, err := celvalue.JSON(run.Budget, args[0])
	if err != nil {
		return nil, err
	}
	encoded, err := jsonops.Encode(run.Budget, value)
	if err != nil {
		return nil, err
	}
	return string(encoded), run.Budget.Alloc(len(encoded))
}

// stepsPerStream is for the tables that gzip sets up, which take most of a megabyte.
const stepsPerStream = 20_000

func compress(run *eval.Run, args []ref.Val) (any, error) {
	const stepsPerByte = 2
	text := str(args[0])
	if err := cmp.Or(run.Budget.Step(stepsPerStream+stepsPerByte*len(text)), run.Budget.Alloc(len(text))); err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	if _, err := io.WriteString(writer, text); err != nil {
		return nil, err
	}
	err := writer.Close()
	return types.Bytes(compressed.Bytes()), err
}

func decompress(run *eval.Run, args []ref.Val) (any, error) {
	compressed, _ := args[0].(types.Bytes)
	if err := run.Budget.Step(stepsPerStream + len(compressed)); err != nil {
		return nil, err
	}
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(chargedReader{reader, run.Budget})
	if err != nil {
		return nil, err
	}
	return string(text), nil
}

// chargedReader ends a stream that outgrows the budget.
type chargedReader struct {
	source io.Reader
	budget *budget.Budget
}

func (r chargedReader) Read(p []byte) (int, error) {
	// The buffer, its spare room and the string made from it.
	const copies = 3
	n, err := r.source.Read(p)
	return n, cmp.Or(r.budget.Alloc(copies*n), r.budget.Step(n/celvalue.BytesPerStep), err)
}

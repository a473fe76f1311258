package celenv

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/meter"
)

// These have no entry in the meter's prices. Add a name only after reading how its work and its result grow.
const (
	// The meter or the interpreter has a node of its own for each.
	planned = `!_ -_ @in @not_strictly_false __not_strictly_false__ @orValue _!=_ _%_ _&&_ _*_ _+_ _-_ _/_ _==_ _?._ _?_:_ _[?_] _[_] _in_ _||_ in
		cel.@block dyn type size first last hasValue value or orValue optional.none optional.of optional.ofNonZeroValue`

	// One pass over the arguments, and a result of about their size at most.
	linear = `_<=_ _<_ _>=_ _>_ bool bytes double duration int string timestamp uint optional.unwrap unwrapOpt
		base64.decode base64.encode charAt contains lowerAscii upperAscii substring trim jsonpatch.escapeKey
		isSorted max min reverse slice sum
		math.@max math.@min math.abs math.bitAnd math.bitNot math.bitOr math.bitShiftLeft math.bitShiftRight math.bitXor
		math.ceil math.floor math.isFinite math.isInf math.isNaN math.round math.sign math.sqrt math.trunc
		cidr containsCIDR containsIP family ip ip.isCanonical isCIDR isIP masked prefixLength
		isGlobalUnicast isLinkLocalMulticast isLinkLocalUnicast isLoopback isUnspecified
		format.byte format.date format.datetime format.dns1035Label format.dns1035LabelPrefix format.dns1123Label format.dns1123LabelPrefix
		format.dns1123Subdomain format.dns1123SubdomainPrefix format.labelValue format.named format.qualifiedName format.uri format.uuid`

	// These work on a URL, version or quantity, whose size was paid for or limited when it was parsed.
	parsed = `getEscapedPath getHost getHostname getPort getScheme major minor patch
		add sub sign asApproximateFloat asInteger isInteger compareTo isGreaterThan isLessThan`

	// These build or read an access review. The one that sends it, check, counts as a lookup.
	accessReview = `allowed check error errored fieldSelector group labelSelector name namespace path reason resource serviceAccount subresource`

	// Ours, which get the run and charge it for what they read and make.
	ours = `resource.Get resource.List resource.Post resource.ToGVR resource.get resource.list resource.post resource.toGVR
		Get Post get post http.Client http.Get http.Post http.client http.get http.post globalContext.Get globalContext.get
		generator.Apply generator.apply image image.GetMetadata image.getMetadata isImage parseImageReference
		containsDigest digest identifier registry repository tag hash.md5 hash.sha1 hash.sha256 md5 sha1 sha256
		gzip.compress gzip.decompress json.marshal json.unmarshal yaml.parse x509.decode random random.random
		listObjToMap transform.listObjToMap parseServiceAccount user.parseServiceAccount time.now time.toCron time.truncate
		extractPayload getImageData verifyAttestationSignatures verifyImageSignatures`
)

func TestEveryFunctionHasAPriceChosenOnPurpose(t *testing.T) {
	functions := sets.New[string]()
	for _, build := range environments {
		e, err := build()
		if err != nil {
			t.Fatal(err)
		}
		functions.Insert(slices.Collect(maps.Keys(e.env.Functions()))...)
		for _, declaration := range e.library.Declarations() {
			functions.Insert(declaration.Name())
		}
	}
	listed := sets.New(strings.Fields(strings.Join([]string{planned, linear, parsed, accessReview, ours}, " "))...)
	if unpriced := slices.DeleteFunc(sets.List(functions.Difference(listed)), meter.HasOwnPrice); len(unpriced) > 0 {
		t.Errorf("give these a price, or list them here: %v", unpriced)
	}
	if gone := listed.Difference(functions); len(gone) > 0 {
		t.Errorf("these are listed, but do not exist: %v", sets.List(gone))
	}
}

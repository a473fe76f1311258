package memlimit

// What Go takes for a small map, and for any value with its place in a map or list.
const (
	mapBytes   = 336
	valueBytes = 48
)

// Decoded estimates what JSON takes as Go values, which for tiny objects is fifty times its text.
func Decoded[Text string | []byte](text Text) int64 {
	size, inString := int64(len(text)), false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == '{':
			size += mapBytes
		case c == ',' || c == '[':
			size += valueBytes
		}
	}
	return size
}

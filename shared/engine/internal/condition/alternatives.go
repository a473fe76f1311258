package condition

// Alternatives returns a block for each condition of any, together with all. The block holds if one of them does.
func (c *Conditions) Alternatives() []*Conditions {
	if c == nil || len(c.anyOf) < 2 {
		return []*Conditions{c}
	}
	alternatives := make([]*Conditions, len(c.anyOf))
	for i := range c.anyOf {
		one := *c
		one.anyOf = c.anyOf[i : i+1]
		alternatives[i] = &one
	}
	return alternatives
}

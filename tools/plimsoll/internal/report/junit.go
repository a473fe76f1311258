package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"iter"
	"strconv"
)

type junitCounts struct{ tests, failures, errors, skipped int }

// junitSuite can give its cases more than once, since their counts are written before them.
type junitSuite struct {
	name  string
	cases iter.Seq[junitCase]
}

type junitCase struct {
	Class   string     `xml:"classname,attr"`
	Name    string     `xml:"name,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (n *junitCounts) add(c junitCase) {
	n.tests++
	switch {
	case c.Failure != nil:
		n.failures++
	case c.Error != nil:
		n.errors++
	case c.Skipped != nil:
		n.skipped++
	}
}

func (n *junitCounts) start(element string, attributes ...xml.Attr) xml.StartElement {
	add := func(name string, count int) {
		attributes = append(attributes, xml.Attr{Name: xml.Name{Local: name}, Value: strconv.Itoa(count)})
	}
	add("tests", n.tests)
	add("failures", n.failures)
	add("errors", n.errors)
	add("skipped", n.skipped)
	return xml.StartElement{Name: xml.Name{Local: element}, Attr: attributes}
}

func writeJUnit(w io.Writer, suites []junitSuite) error {
	var total junitCounts
	counts := make([]junitCounts, len(suites))
	for i, s := range suites {
		for c := range s.cases {
			counts[i].add(c)
			total.add(c)
		}
	}
	encoded := bytes.NewBufferString(xml.Header)
	encoder := xml.NewEncoder(encoded)
	encoder.Indent("", "  ")
	// pass takes whole elements, so it never cuts a character in two.
	pass := func(err error) error {
		if err == nil {
			_, err = io.WriteString(w, escapeLines(encoded.String()))
		}
		encoded.Reset()
		return err
	}
	root := total.start("testsuites")
	if err := encoder.EncodeToken(root); err != nil {
		return err
	}
	for i, s := range suites {
		start := counts[i].start("testsuite", xml.Attr{Name: xml.Name{Local: "name"}, Value: s.name})
		if err := encoder.EncodeToken(start); err != nil {
			return err
		}
		for c := range s.cases {
			if err := pass(encoder.EncodeElement(c, xml.StartElement{Name: xml.Name{Local: "testcase"}})); err != nil {
				return err
			}
		}
		if err := errors.Join(encoder.EncodeToken(start.End()), encoder.Flush()); err != nil {
			return err
		}
	}
	err := errors.Join(encoder.EncodeToken(root.End()), encoder.Close())
	encoded.WriteByte('\n')
	return pass(err)
}

package report

import (
	"bytes"
	"compress/flate"
	"errors"
	"io"
	"os"
)

const (
	outputBytes = 64 << 10
	// longestLine is cut all the same, since the data of a page is one line.
	longestLine = 1 << 20
	// incomplete is not valid in any format that a program reads. The start of a YAML list would otherwise pass for all of it.
	incomplete = "[incomplete: an error has stopped this output\n"
)

// Output passes on whole lines in large pieces, so that a note on standard error never lands inside one.
type Output struct {
	w          io.Writer
	pending    []byte
	hasStarted bool
}

// NewOutput writes to w. The caller must call Finish.
func NewOutput(w io.Writer) *Output { return &Output{w: w} }

func (o *Output) Write(data []byte) (int, error) {
	o.pending = append(o.pending, data...)
	last := bytes.LastIndexByte(data, '\n')
	end := len(o.pending) - len(data) + last + 1
	switch {
	case len(o.pending) < outputBytes, last < 0 && len(o.pending) < longestLine:
		return len(data), nil
	case last < 0:
		end = len(o.pending)
	}
	o.hasStarted = true
	if _, err := o.w.Write(o.pending[:end]); err != nil {
		return 0, err
	}
	o.pending = o.pending[:copy(o.pending, o.pending[end:])]
	return len(data), nil
}

// Finish writes the rest, unless the command has failed. It then marks what has been written as incomplete.
func (o *Output) Finish(failure error) error {
	switch {
	case failure == nil && len(o.pending) > 0:
		_, failure = o.w.Write(o.pending)
	case failure != nil && o.hasStarted:
		_, _ = io.WriteString(o.w, incomplete) // The failure may be that nothing can be written.
	}
	return failure
}

// Spool holds output that has to wait for the end. It is compressed, and not in a file because it may hold Secrets.
type Spool struct {
	packed bytes.Buffer
	writer *flate.Writer
}

// NewSpool returns an empty one.
func NewSpool() *Spool {
	s := &Spool{}
	s.writer, _ = flate.NewWriter(&s.packed, flate.BestSpeed) // The level is valid.
	return s
}

func (s *Spool) Write(data []byte) (int, error) { return s.writer.Write(data) }

// Reader ends the writing, and returns what was written.
func (s *Spool) Reader() io.Reader {
	_ = s.writer.Close() // A buffer takes every write.
	return flate.NewReader(&s.packed)
}

// WriteFile replaces a file with what write gives. If that fails, it leaves the file empty, and not cut short.
func WriteFile(path string, mode os.FileMode, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
	if err != nil {
		return err
	}
	if err := errors.Join(write(file), file.Close()); err != nil {
		_ = os.Truncate(path, 0) // It may be a pipe.
		return err
	}
	return nil
}

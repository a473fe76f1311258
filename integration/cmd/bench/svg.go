package main

import (
	"bytes"
	"fmt"
	"image/color"
	"math"
	"os"
	"strconv"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	chartWidth, plotHeight vg.Length = 660, 220
	fontSize, legendLine   vg.Length = 10, 13
)

// Places in the palette.
const (
	ourColor = iota
	peerColor
	floorColor
)

// panel is one plot of a chart. Its x axis is logarithmic.
type panel struct {
	title, x, y string
	logY        bool
	curves      []curve
}

type curve struct {
	name   string
	color  int
	dashed bool
	points plotter.XYs
}

// A chart has no background, so its colours are of a middle lightness that shows on white and on black.
func textColor() color.Color { return color.RGBA{0x76, 0x7d, 0x86, 0xff} }

func marker(i int) draw.GlyphStyle {
	return []draw.GlyphStyle{
		{Radius: 3, Color: color.RGBA{0x2f, 0x81, 0xf7, 0xff}, Shape: draw.CircleGlyph{}},
		{Radius: 3, Color: color.RGBA{0xe0, 0x66, 0x1a, 0xff}, Shape: draw.BoxGlyph{}},
		{Radius: 3, Color: color.RGBA{0x1f, 0xa1, 0x7a, 0xff}, Shape: draw.PyramidGlyph{}},
		{Radius: 3, Color: color.RGBA{0xc0, 0x5b, 0xc4, 0xff}, Shape: draw.RingGlyph{}},
		{Radius: 3, Color: color.RGBA{0xb0, 0x92, 0x00, 0xff}, Shape: draw.SquareGlyph{}},
		{Radius: 3, Color: textColor(), Shape: draw.CrossGlyph{}},
	}[i]
}

// writeChart sets panels side by side, each above its legend. Without panels it writes nothing.
func writeChart(path string, panels []panel) error {
	if len(panels) == 0 {
		return nil
	}
	var legendHeight vg.Length
	for _, p := range panels {
		legendHeight = max(legendHeight, vg.Length(len(p.curves)+1)*legendLine)
	}
	canvas := vgsvg.New(chartWidth, plotHeight+legendHeight)
	tiles := draw.Tiles{Rows: 1, Cols: len(panels), PadX: 2 * fontSize, PadTop: 4, PadLeft: 4, PadRight: fontSize}
	for i, panel := range panels {
		p, legend, err := panel.build()
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		tile := tiles.At(draw.New(canvas), i, 0)
		p.Draw(draw.Crop(tile, 0, 0, legendHeight, 0))
		legend.Draw(draw.Crop(tile, 4*fontSize, 0, 0, -plotHeight-4))
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	// A browser that lacks the font would fall back on one with serifs. Arial has the same widths.
	return os.WriteFile(path, bytes.ReplaceAll(svg.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), 0o600)
}

func (n panel) build() (*plot.Plot, plot.Legend, error) {
	p, legend, grid := plot.New(), plot.NewLegend(), plotter.NewGrid()
	p.BackgroundColor = nil
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text, p.Title.Padding = n.title, n.x, n.y, fontSize
	for _, style := range []*text.Style{&p.Title.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label, &legend.TextStyle} {
		style.Color, style.Font = textColor(), font.Font{Typeface: "Liberation", Variant: "Sans", Size: fontSize}
	}
	p.Title.TextStyle.Font.Size += 2
	p.X.Color, p.Y.Color, p.X.Tick.Color, p.Y.Tick.Color = textColor(), textColor(), textColor(), textColor()
	legend.Top, legend.Left, legend.Padding, legend.ThumbnailWidth = true, true, legendLine-fontSize, 3*fontSize
	grid.Vertical.Color, grid.Horizontal.Color, grid.Horizontal.Width = nil, textColor(), 0.2
	p.Add(grid)

	var measuredAt plot.ConstantTicks
	seen := map[float64]bool{}
	for _, c := range n.curves {
		line, points, err := plotter.NewLinePoints(c.points)
		if err != nil {
			return nil, legend, err
		}
		points.GlyphStyle = marker(c.color)
		line.Color, line.Width = points.Color, 1.5
		if c.dashed {
			line.Dashes = []vg.Length{4, 3}
		}
		p.Add(line, points)
		legend.Add(c.name, line, points)
		for _, point := range c.points {
			if point.X <= 0 || point.Y <= 0 {
				return nil, legend, fmt.Errorf("%s has a figure that is not positive", c.name)
			}
			if !seen[point.X] {
				seen[point.X], measuredAt = true, append(measuredAt, tick(point.X))
			}
		}
	}
	p.X.Scale, p.X.Tick.Marker, p.X.Min, p.X.Max = plot.LogScale{}, measuredAt, p.X.Min/1.2, p.X.Max*1.2
	if n.logY {
		var powers plot.ConstantTicks
		for e := int(math.Floor(math.Log10(p.Y.Min))); e <= int(math.Ceil(math.Log10(p.Y.Max))); e++ {
			powers = append(powers, tick(math.Pow10(e)))
		}
		p.Y.Scale, p.Y.Tick.Marker, p.Y.Min, p.Y.Max = plot.LogScale{}, powers, powers[0].Value, powers[len(powers)-1].Value
	} else {
		steps := roundSteps(p.Y.Max)
		p.Y.Tick.Marker, p.Y.Min, p.Y.Max = steps, 0, steps[len(steps)-1].Value
	}
	return p, legend, nil
}

// roundSteps go from 0 past the highest value. The library's own ticks stop short of it.
func roundSteps(highest float64) (ticks plot.ConstantTicks) {
	const most = 7
	step := math.Pow10(int(math.Floor(math.Log10(highest / most))))
	for _, factor := range []float64{2, 2.5, 2} {
		if highest/step > most {
			step *= factor
		}
	}
	for i := range int(highest/step) + 2 {
		ticks = append(ticks, tick(float64(i)*step))
	}
	return ticks
}

func tick(value float64) plot.Tick {
	return plot.Tick{Value: value, Label: strconv.FormatFloat(value, 'f', -1, 32)}
}

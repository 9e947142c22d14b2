// Package hcl finds the blocks, attributes and plain strings in HCL. It
// evaluates nothing, and reads one level at a time, so that what nobody asks
// about costs no memory.
//
// It accepts some text that is not valid HCL. For valid HCL, a value that it
// returns is the value that Terraform would see.
package hcl

import (
	"errors"
	"strings"
)

// maxItems bounds the memory that one level of a file can take.
const maxItems = 1 << 16

var errTooMany = errors.New("too many items")

// A Span is a part of a file.
type Span struct {
	Text   string
	Offset int // of Text in the file
}

// File returns the span of a whole file, without its byte order mark.
func File(text string) Span {
	body := strings.TrimPrefix(text, "\ufeff")
	return Span{body, len(text) - len(body)}
}

// An Item is an attribute or a block.
type Item struct {
	Name    string
	Labels  []string
	IsBlock bool
	Value   Span // an attribute's expression, or what is between a block's braces
}

// Items reads the span as a file, the body of a block, or the inside of an
// object.
func (s Span) Items() ([]Item, error) {
	var items []Item
	for l := (&lexer{source: s}); len(items) < maxItems; {
		first := l.nextAcrossLines()
		switch {
		case first.kind == end:
			return items, nil
		case first.is(","):
			continue
		case first.kind != word && first.kind != literal:
			return nil, errSyntax
		}
		item, err := l.item(first.name())
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return nil, errTooMany
}

func (l *lexer) item(name string) (item Item, err error) {
	item.Name = name
	for len(item.Labels) < maxItems {
		switch t := l.next(); {
		case t.kind == word || t.kind == literal:
			item.Labels = append(item.Labels, t.name())
		case t.is("{"):
			if err := l.skipBrackets(); err != nil {
				return item, err
			}
			item.IsBlock, item.Value = true, l.since(t.Offset).inside()
			return item, nil
		case (t.is("=") || t.is(":")) && item.Labels == nil:
			item.Value, err = l.expression()
			return item, err
		default:
			return item, errSyntax
		}
	}
	return item, errTooMany
}

// expression reads up to the end of the line or a comma, outside brackets.
func (l *lexer) expression() (Span, error) {
	var value Span
	for {
		t := l.next()
		switch {
		case t.kind == invalid || t.closes():
			return value, errSyntax
		case t.kind == end || t.kind == newline || t.is(","):
			if value.Text == "" {
				return value, errSyntax
			}
			return value, nil
		case t.opens():
			if err := l.skipBrackets(); err != nil {
				return value, err
			}
		}
		if value.Text == "" {
			value.Offset = t.Offset
		}
		value = l.since(value.Offset)
	}
}

func (s Span) inside() Span { return Span{s.Text[1 : len(s.Text)-1], s.Offset + 1} }

// Literal returns the value of an expression that is one quoted string with
// no escape and no template.
func (s Span) Literal() (string, bool) {
	l := lexer{source: s}
	if t := l.next(); t.kind == literal && l.next().kind == end {
		return t.name(), true
	}
	return "", false
}

// Literals returns the values of an expression that is a list of what
// [Span.Literal] reads.
func (s Span) Literals() ([]string, bool) {
	l := lexer{source: s}
	if !l.next().is("[") {
		return nil, false
	}
	var values []string
	t := l.nextAcrossLines()
	for t.kind == literal && len(values) < maxItems {
		values = append(values, t.name())
		if t = l.nextAcrossLines(); !t.is(",") {
			break
		}
		t = l.nextAcrossLines()
	}
	return values, t.is("]") && l.next().kind == end
}

// Object returns the attributes of an expression that is one object.
func (s Span) Object() ([]Item, bool) {
	l := lexer{source: s}
	if first := l.next(); !first.is("{") || first.Offset != s.Offset || l.skipBrackets() != nil || l.rest() != "" {
		return nil, false
	}
	items, err := s.inside().Items()
	return items, err == nil
}

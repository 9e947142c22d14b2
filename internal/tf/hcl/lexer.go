package hcl

import (
	"errors"
	"strings"
)

// maxNesting bounds the recursion into templates within templates.
const maxNesting = 32

var errSyntax = errors.New("not valid HCL")

type kind int

const (
	end     kind = iota
	invalid      // such as a string that is never closed
	newline
	word     // an identifier or a number
	literal  // a quoted string with no escape and no template
	template // any other string, or a heredoc
	symbol   // one byte
)

type token struct {
	kind kind
	Span
}

func (t token) is(text string) bool { return t.kind == symbol && t.Text == text }

// name returns what the token says as a label or a key.
func (t token) name() string {
	if t.kind == literal {
		return t.Text[1 : len(t.Text)-1]
	}
	return t.Text
}

type lexer struct {
	source  Span
	at      int
	nesting int
}

func (l *lexer) rest() string { return l.source.Text[l.at:] }

// since returns the text from an offset in the file to the current position.
func (l *lexer) since(offset int) Span {
	return Span{l.source.Text[offset-l.source.Offset : l.at], offset}
}

func (l *lexer) next() token {
	closed := l.skipBlanks()
	start := l.source.Offset + l.at
	found := invalid
	if closed {
		found = l.scan()
	}
	return token{found, l.since(start)}
}

func (l *lexer) nextAcrossLines() token {
	for {
		if t := l.next(); t.kind != newline {
			return t
		}
	}
}

// skipBlanks passes spaces and comments. It fails in a comment that has no end.
func (l *lexer) skipBlanks() bool {
	for {
		rest := l.rest()
		switch {
		case rest == "":
			return true
		case rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\r':
			l.at++
		case rest[0] == '#' || strings.HasPrefix(rest, "//"):
			comment, _, _ := strings.Cut(rest, "\n")
			l.at += len(comment)
		case strings.HasPrefix(rest, "/*"):
			comment, _, closed := strings.Cut(rest[2:], "*/")
			if !closed {
				return false
			}
			l.at += len(comment) + len("/**/")
		default:
			return true
		}
	}
}

func (l *lexer) scan() kind {
	rest := l.rest()
	switch {
	case rest == "":
		return end
	case rest[0] == '\n':
		l.at++
		return newline
	case rest[0] == '"':
		return l.scanQuoted()
	case strings.HasPrefix(rest, "<<"):
		return l.scanHeredoc()
	case inWord(rest[0]):
		for l.at < len(l.source.Text) && inWord(l.source.Text[l.at]) {
			l.at++
		}
		return word
	default:
		l.at++
		return symbol
	}
}

func inWord(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '_' || b == '-' || b >= 0x80
}

func (l *lexer) scanQuoted() kind {
	found := literal
	for l.at++; ; {
		rest := l.rest()
		switch {
		case rest == "" || rest[0] == '\n':
			return invalid
		case rest[0] == '"':
			l.at++
			return found
		case rest[0] == '\\':
			l.at, found = l.at+min(2, len(rest)), template
		case strings.HasPrefix(rest, "$${") || strings.HasPrefix(rest, "%%{"):
			l.at, found = l.at+3, template
		case strings.HasPrefix(rest, "${") || strings.HasPrefix(rest, "%{"):
			l.at, found = l.at+2, template
			if l.nesting++; l.nesting > maxNesting || l.skipBrackets() != nil {
				return invalid
			}
			l.nesting--
		default:
			l.at++
		}
	}
}

func (l *lexer) scanHeredoc() kind {
	marker := ""
	for line := range strings.Lines(l.rest()) {
		text := strings.TrimSpace(line)
		if marker == "" {
			if marker = strings.TrimPrefix(text[2:], "-"); marker == "" {
				return invalid
			}
		} else if text == marker {
			l.at += len(strings.TrimSuffix(line, "\n"))
			return template
		}
		l.at += len(line)
	}
	return invalid
}

// skipBrackets passes the bracket that closes the one just read.
func (l *lexer) skipBrackets() error {
	for depth := 1; depth > 0; {
		switch t := l.next(); {
		case t.kind == end || t.kind == invalid:
			return errSyntax
		case t.opens():
			depth++
		case t.closes():
			depth--
		}
	}
	return nil
}

func (t token) opens() bool  { return t.is("{") || t.is("[") || t.is("(") }
func (t token) closes() bool { return t.is("}") || t.is("]") || t.is(")") }

package tf

import (
	"errors"
	"strings"
)

// splitWords splits TF_CLI_ARGS as the tools do: by a shell's quoting rules,
// with no expansion, and only up to the first unquoted operator.
func splitWords(text string) ([]string, error) {
	var (
		words           []string
		word            strings.Builder
		quote           rune
		inWord, escaped bool
	)
	endWord := func() {
		if inWord {
			words = append(words, word.String())
		}
		word.Reset()
		inWord = false
	}
	for _, char := range text {
		switch {
		case escaped:
			word.WriteRune(char)
			escaped = false
		case char == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && char == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(char)
		case char == '"' || char == '\'':
			quote, inWord = char, true
		case strings.ContainsRune(" \t\r\n", char):
			endWord()
		case strings.ContainsRune(";&|<>", char):
			endWord()
			return words, nil
		default:
			word.WriteRune(char)
			inWord = true
		}
	}
	if escaped || quote != 0 {
		return nil, errors.New("ends inside a quote or after a backslash")
	}
	endWord()
	return words, nil
}

// JoinWords returns the value of TF_CLI_ARGS that gives these arguments.
func JoinWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// Package signin is a client's side of access: its token, and how it trusts a cluster.
package signin

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"kaiso.dev/kaiso/internal/certs"
)

const (
	// The prefix lets secret scanners, and Redact, know a token.
	tokenPrefix   = "kaiso_"
	hidden        = "[hidden token]"
	maxTokenBytes = 256
)

var tokenPattern = regexp.MustCompile(tokenPrefix + `[A-Z2-7]{20,}`)

// Token is a secret that stands for a principal. Printing, logging or encoding one does not show it.
type Token string

// NewToken returns one of 128 random bits.
func NewToken() Token { return Token(tokenPrefix + rand.Text()) }

// Format hides the token from package fmt.
func (Token) Format(state fmt.State, _ rune) { _, _ = io.WriteString(state, hidden) }

// MarshalText hides the token from log/slog and encoding/json.
func (Token) MarshalText() ([]byte, error) { return []byte(hidden), nil }

// Hash is all that a cluster stores. A token is random, so a slow hash would add nothing.
// It is no method, since the SDK exports the type.
func Hash(t Token) [sha256.Size]byte { return sha256.Sum256([]byte(t)) }

func (t Token) check() error {
	if len(t) > maxTokenBytes || strings.ContainsFunc(string(t), func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("the token is not one word of at most 256 ASCII characters: give it as `kaiso token create` printed it")
	}
	return nil
}

// ReadToken returns the token in a file, without the white space around it.
func ReadToken(path string) (Token, error) {
	if tokenPattern.MatchString(path) {
		return "", errors.New("a token was given in place of its file's path: name the file")
	}
	text, err := certs.ReadFile(path)
	if text = strings.TrimSpace(text); err == nil && text == "" {
		err = fmt.Errorf("%s is empty: it should hold what `kaiso token create` printed", path)
	}
	return Token(text), err
}

// Redact hides any token that was pasted where other text belongs.
func Redact(text string) string { return tokenPattern.ReplaceAllLiteralString(text, hidden) }

package subjects

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"
)

// MaxGroupBytes is the length of the longest group, before escaping.
const MaxGroupBytes = 255

const maxIDToken = 128

// CheckGroup reports whether the text can be a group: UTF-8 of at most [MaxGroupBytes].
func CheckGroup(group string) error {
	if len(group) > MaxGroupBytes {
		return fmt.Errorf("group is %d bytes long; the limit is %d", len(group), MaxGroupBytes)
	}
	if !utf8.ValidString(group) {
		return fmt.Errorf("group %q is not UTF-8", group)
	}
	return nil
}

// EscapeGroup returns the one spelling of a group in a subject. These bytes become
// %XX, in upper case: controls, space, DEL, '%', '*', '>', and a dot that is first,
// last or follows a dot.
func EscapeGroup(group string) string {
	return escape(group, func(i int) bool {
		if group[i] == '.' {
			return i == 0 || i == len(group)-1 || group[i-1] == '.'
		}
		return isReserved(group[i])
	})
}

// ParseGroup is the inverse of [EscapeGroup]. It refuses every other spelling, since
// two subjects for one group would have no order between them.
func ParseGroup(spelled string) (string, error) {
	group, err := url.PathUnescape(spelled)
	if err != nil {
		group = spelled // a bare '%' was meant as text
	}
	if err := CheckGroup(group); err != nil {
		return "", err
	}
	if want := EscapeGroup(group); want != spelled {
		if strings.ContainsAny(spelled, "*>") {
			return "", fmt.Errorf("group %q holds a wildcard; as text it is spelled %q", spelled, want)
		}
		return "", fmt.Errorf("group %q must be spelled %q", spelled, want)
	}
	return group, nil
}

// EscapeID returns a task's id as one token: escaped like a group, with every dot.
// If that exceeds 128 bytes, the token is "%%" and the id's SHA-256 in lower-case hex.
func EscapeID(id string) string {
	token := escape(id, func(i int) bool { return id[i] == '.' || isReserved(id[i]) })
	if len(token) > maxIDToken {
		sum := sha256.Sum256([]byte(id))
		return "%%" + hex.EncodeToString(sum[:])
	}
	return token
}

// IsLiteral reports whether a message can be published to the subject: it has no
// empty token, wildcard, space or control.
func IsLiteral(subject string) bool {
	for token := range strings.SplitSeq(subject, ".") {
		if token == "" || token == "*" || token == ">" {
			return false
		}
	}
	return !strings.ContainsFunc(subject, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

func escape(text string, unfit func(i int) bool) string {
	var escaped []byte
	copied := 0
	for i := range len(text) {
		if !isWordByte(text[i]) && unfit(i) {
			escaped = fmt.Appendf(append(escaped, text[copied:i]...), "%%%02X", text[i])
			copied = i + 1
		}
	}
	if escaped == nil {
		return text
	}
	return string(escaped) + text[copied:]
}

func isReserved(b byte) bool { return b <= ' ' || b == 0x7f || b == '%' || b == '*' || b == '>' }

func isWordByte(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_'
}

package coord

import (
	"fmt"
	"strings"
)

// ValidatePath returns an error that wraps [ErrInvalid] unless ZooKeeper
// accepts path. A path starts with a slash and has no empty, "." or ".."
// segment. It has no control or private-use character, and none from U+FFF0
// up, which rules out emoji.
func ValidatePath(path string) error {
	if path == "/" || isPlain(path) {
		return nil
	}
	if !strings.HasPrefix(path, "/") {
		return fmt.Errorf("%w: a path must start with a slash", ErrInvalid)
	}
	if strings.HasSuffix(path, "/") {
		return fmt.Errorf("%w: a path must not end with a slash", ErrInvalid)
	}
	for segment := range strings.SplitSeq(path[1:], "/") {
		switch segment {
		case "":
			return fmt.Errorf("%w: a path must not contain a double slash", ErrInvalid)
		case ".", "..":
			return fmt.Errorf("%w: a path must not contain the segment %q", ErrInvalid, segment)
		}
	}
	for i, r := range path {
		// Broken UTF-8 decodes as U+FFFD, which falls in the last range.
		if r < 0x20 || (r >= 0x7f && r <= 0x9f) || (r >= 0xd800 && r <= 0xf8ff) || r >= 0xfff0 {
			return fmt.Errorf("%w: a path must not contain %U (at byte %d)", ErrInvalid, r, i)
		}
	}
	return nil
}

// isPlain passes most valid paths in one go: those in ASCII with no name that starts with a dot.
func isPlain(path string) bool {
	last := byte(0)
	for _, b := range []byte(path) {
		if b < 0x20 || b >= 0x7f || (last == '/' && (b == '/' || b == '.')) {
			return false
		}
		last = b
	}
	return strings.HasPrefix(path, "/") && last != '/'
}

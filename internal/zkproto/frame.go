package zkproto

import (
	"errors"
	"io"
	"slices"
)

// ErrFrameSize means that a frame's length is negative or over the limit.
var ErrFrameSize = errors.New("a frame's length is negative or over the limit")

// ReadFrame reads a frame, into buf if it fits, and returns it with its length
// in front. The limit does not count that length.
func ReadFrame(r io.Reader, buf []byte, limit int) ([]byte, error) {
	frame, err := Fill(r, buf[:0], WordSize)
	if err != nil {
		return nil, err
	}
	size := int(NewDecoder(frame).Int32())
	if size < 0 || size > limit {
		return nil, ErrFrameSize
	}
	return Fill(r, frame, WordSize+size)
}

// Fill appends to b from r until it has size bytes. Its memory grows with the
// bytes that arrive, and not with the size that a frame claims.
func Fill(r io.Reader, b []byte, size int) ([]byte, error) {
	for have := len(b); have < size; have = len(b) {
		step := min(size-have, max(have, cap(b)-have, 1024))
		b = slices.Grow(b, step)[:have+step]
		if _, err := io.ReadFull(r, b[have:]); err != nil {
			return nil, err
		}
	}
	return b, nil
}

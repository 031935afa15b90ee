//go:build !linux

package guard

import (
	"context"
	"errors"
)

// Main does nothing.
func Main() {}

// Run fails.
func Run(context.Context, Job) (Outcome, error) {
	return Outcome{}, errors.New("this needs Linux: elsewhere a command's children can escape being stopped")
}

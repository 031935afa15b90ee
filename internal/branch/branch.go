// Package branch lets a test see that a recipe's recovery code has run.
package branch

import "context"

type observerKey struct{}

// WithObserver returns a context whose calls tell observe of each branch that
// they reach. It may be called from any goroutine.
func WithObserver(ctx context.Context, observe func(name string)) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

// Reached marks a branch, and outside a test does nothing. Package recipetest
// says which scenario must reach each name.
func Reached(ctx context.Context, name string) {
	if observe, ok := ctx.Value(observerKey{}).(func(string)); ok {
		observe(name)
	}
}

package stacks

import "unsafe"

// Labels identifies the profiler labels of the calling goroutine. They are the
// one thing that Go passes from a goroutine to all of its descendants.
//
// The runtime keeps this symbol, and its type, for the packages that link to it.
//
//go:linkname Labels runtime/pprof.runtime_getProfLabel
func Labels() unsafe.Pointer

package run

import (
	"runtime"
	"unsafe"
)

// control is what simgo adds to the runtime: see cmd/simgo/added.
type control interface {
	Begin(hooks any, tag unsafe.Pointer, mapSeed, timerSeed uint64)
	End()
	Tag() unsafe.Pointer
	SetTag(tag unsafe.Pointer)
	Self() unsafe.Pointer
	Held() (handle, tag unsafe.Pointer, fresh bool)
	Resume(handle, tag unsafe.Pointer)
	Park()
	NextTimer() int64
}

var simgo = func() control {
	if found, ok := any(new(runtime.MemStats)).(interface{ PaddockSimgo1() any }); ok {
		return found.PaddockSimgo1().(control)
	}
	return nil
}()

// Simgo reports whether the binary was built by simgo.
func Simgo() bool { return simgo != nil }

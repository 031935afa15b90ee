package host

// A Handle is embedded by a public type that stands for a [Host]. The
// simulator's packages reach the host through it, and users see nothing of it.
type Handle struct{ host *Host }

func (h *Handle) handle() *Handle { return h }

type handled interface{ handle() *Handle }

// Bind makes v stand for h, and returns v.
func Bind[T handled](v T, h *Host) T {
	v.handle().host = h
	return v
}

// Of returns the host that v stands for.
func Of(v handled) *Host { return v.handle().host }

package run

import "github.com/paddock/paddock/coord"

// A Digest sums up everything that has happened in a run. It is the same in
// every process, so that a replay token can carry parts of it.
type Digest uint64

// With returns the digest of d and then v.
func (d Digest) With(v uint64) Digest {
	x := (uint64(d) ^ v) * 0x9e3779b97f4a7c15
	return Digest(x ^ x>>29 + 1)
}

func withText[T string | []byte](d Digest, text T) Digest {
	for len(text) >= 4 {
		d = d.With(uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | uint64(text[3])<<24)
		text = text[4:]
	}
	for i := range len(text) {
		d = d.With(uint64(text[i]))
	}
	return d.With(0)
}

func (d Digest) withOps(ops []coord.Op) Digest {
	for i := range ops {
		op := &ops[i]
		d = d.With(uint64(op.Kind) | uint64(op.Mode)<<8 | uint64(uint32(op.Version))<<16)
		d = withText(withText(d, op.Path), op.Data).withOps(op.Ops)
	}
	return d
}

func (d *Digest) add(v uint64) { *d = d.With(v) }

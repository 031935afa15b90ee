package driver

import (
	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/internal/zkproto"
)

const word = zkproto.WordSize

// RequestSize returns the bytes that op counts against a server's size limit.
//
// Deprecated: The client checks sizes before a backend sees a request.
func RequestSize(op *coord.Op) int { return zkproto.RequestSize(op) }

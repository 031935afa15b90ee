package zkwire

import (
	"errors"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

type opcode int32

const (
	opClose           opcode = -11
	opError           opcode = -1
	opCreate          opcode = 1
	opDelete          opcode = 2
	opExists          opcode = 3
	opGetData         opcode = 4
	opSetData         opcode = 5
	opGetACL          opcode = 6
	opSetACL          opcode = 7
	opGetChildren     opcode = 8
	opSync            opcode = 9
	opPing            opcode = 11
	opGetChildren2    opcode = 12
	opCheck           opcode = 13
	opMulti           opcode = 14
	opCreate2         opcode = 15
	opCheckWatches    opcode = 17
	opRemoveWatches   opcode = 18
	opCreateContainer opcode = 19
	opCreateTTL       opcode = 21
	opAuth            opcode = 100
	opSetWatches      opcode = 101
	opSetWatches2     opcode = 105
	opAddWatch        opcode = 106
)

const (
	xidEvent = -1
	xidPing  = -2
)

// A create's flags. They are numbers, not bits.
const (
	flagPersistent = iota
	flagEphemeral
	flagSequential
	flagEphemeralSequential
	flagContainer
	flagTTL
	flagSequentialTTL
)

var modes = map[int32]coord.Mode{
	flagPersistent: 0, flagEphemeral: coord.Ephemeral, flagSequential: coord.Sequential,
	flagEphemeralSequential: coord.Ephemeral | coord.Sequential,
	flagContainer:           0, flagTTL: 0, flagSequentialTTL: coord.Sequential,
}

var eventTypes = map[coord.EventType]int32{
	coord.EventCreated: 1, coord.EventDeleted: 2, coord.EventDataChanged: 3, coord.EventChildrenChanged: 4,
}

type errorCode int32

const (
	codeOK            errorCode = 0
	codeSystem        errorCode = -1
	codeAborted       errorCode = -2
	codeMarshalling   errorCode = -5
	codeUnimplemented errorCode = -6
	codeBadArguments  errorCode = -8
)

var errorCodes = []struct {
	err  error
	code errorCode
}{
	{errors.ErrUnsupported, codeUnimplemented},
	{coord.ErrInvalid, codeBadArguments},
	{coord.ErrNoNode, -101},
	{coord.ErrNoAuth, -102},
	{coord.ErrBadVersion, -103},
	{coord.ErrEphemeralParent, -108},
	{coord.ErrNodeExists, -110},
	{coord.ErrNotEmpty, -111},
	{coord.ErrSessionExpired, -112},
	{coord.ErrInvalidACL, -114},
	{ensemble.ErrAuthFailed, -115},
	{ensemble.ErrNoWatch, -121},
	{ensemble.ErrThrottled, -127},
}

func codeOf(err error) errorCode {
	if err == nil {
		return codeOK
	}
	for _, known := range errorCodes {
		if errors.Is(err, known.err) {
			return known.code
		}
	}
	return codeSystem
}

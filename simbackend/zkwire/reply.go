package zkwire

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

func (e *encoder) header(xid int32, zxid int64, code errorCode) {
	e.int32(xid)
	e.int64(zxid)
	e.int32(int32(code))
}

func (e *encoder) event(m *ensemble.Message) {
	const connected = 3
	e.frame(func() {
		e.header(xidEvent, cmp.Or(m.Cause, -1), codeOK)
		e.int32(eventTypes[m.Event.Type])
		e.int32(connected)
		e.string(m.Event.Path)
	})
}

// reply encodes m, which answers r.
func (e *encoder) reply(r *request, m *ensemble.Message) {
	e.frame(func() {
		switch {
		case m.Kind == ensemble.Connect:
			e.handshake(m.Hello, r.readOnly)
		case m.Result == nil:
			e.acknowledge(r, m)
		case r.op == opMulti && (m.Result.Err == nil || m.Result.Results != nil):
			e.multi(r.parts, m)
		default:
			if e.header(m.Xid, m.Zxid, codeOf(m.Result.Err)); m.Result.Err == nil {
				e.result(r.op, m.Op, m.Result)
			}
		}
	})
}

func (e *encoder) handshake(hello *ensemble.Hello, readOnlyFlag bool) {
	e.int32(0) // the protocol version
	e.int32(int32(hello.Timeout.Milliseconds()))
	e.int64(hello.SessionID)
	e.bytes(hello.Password[:])
	if readOnlyFlag {
		e.bool(false)
	}
}

// acknowledge answers a request that is not about the tree.
func (e *encoder) acknowledge(r *request, m *ensemble.Message) {
	zxid, code := m.Zxid, codeOf(m.Err)
	switch {
	case r.refusal != codeOK:
		code = r.refusal
	case r.op == opAuth:
		zxid = 0
	case code == codeUnimplemented:
		zxid = -1
	}
	if e.header(m.Xid, zxid, code); r.op == opAddWatch && code == codeOK {
		e.int32(int32(codeOK))
	}
}

func (e *encoder) result(op opcode, asked *coord.Op, r *coord.Result) {
	switch op {
	case opCreate:
		e.string(r.Path)
	case opCreate2, opCreateContainer, opCreateTTL:
		e.string(r.Path)
		e.stat(&r.Stat)
	case opExists, opSetData, opSetACL:
		e.stat(&r.Stat)
	case opGetData:
		e.bytes(r.Data)
		e.stat(&r.Stat)
	case opGetACL:
		e.acl(r.ACL)
		e.stat(&r.Stat)
	case opGetChildren:
		e.strings(r.Children)
	case opGetChildren2:
		e.strings(r.Children)
		e.stat(&r.Stat)
	case opSync:
		e.string(asked.Path)
	}
}

// multi reports success in the header even if an operation failed. Those
// before it then have the code 0, and those after it are aborted.
func (e *encoder) multi(parts []form, m *ensemble.Message) {
	results := m.Result.Results
	failed := slices.IndexFunc(results, func(r coord.Result) bool { return r.Err != nil })
	if failed >= 0 && parts[failed].refusal != codeOK {
		e.header(m.Xid, m.Zxid, parts[failed].refusal)
		return
	}
	e.header(m.Xid, m.Zxid, codeOK)
	for i, part := range parts {
		if failed < 0 {
			e.partHeader(part.op, false, codeOK)
			e.result(part.op, &m.Op.Ops[i], &results[i])
			continue
		}
		code := codeOf(results[i].Err)
		if i > failed {
			code = codeAborted
		}
		e.partHeader(opError, false, code)
		e.int32(int32(code))
	}
	e.partHeader(opError, true, -1)
}

func (e *encoder) partHeader(op opcode, last bool, code errorCode) {
	e.int32(int32(op))
	e.bool(last)
	e.int32(int32(code))
}

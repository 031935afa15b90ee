package zkwire

import (
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

// A request is a decoded frame: the message for the ensemble, and what else it
// takes to encode the answer.
type request struct {
	message ensemble.Message
	size    int
	form
	parts    []form // of a multi
	readOnly bool   // the handshake had that flag, so its answer must
}

// A form is the shape of an answer.
type form struct {
	op opcode
	// refusal is the answer to what ZooKeeper decodes and then trips over, before
	// it looks at the tree. It keeps the connection.
	refusal errorCode
}

func decodeHandshake(d *decoder) *request {
	d.int32() // ZooKeeper ignores the protocol version.
	hello := &ensemble.Hello{LastZxid: d.int64(), Timeout: time.Duration(d.int32()) * time.Millisecond, SessionID: d.int64()}
	if password := d.field(); len(password) == len(hello.Password) {
		hello.Password = [16]byte(password)
	}
	return &request{message: ensemble.Message{Kind: ensemble.Connect, Hello: hello}, readOnly: len(d.rest) > 0}
}

// decodeRequest ignores what follows the last field, as ZooKeeper does.
func decodeRequest(d *decoder) *request {
	r := &request{message: ensemble.Message{Xid: d.int32()}, form: form{op: opcode(d.int32())}}
	m := &r.message
	switch op := r.decodeOp(d); {
	case op.Kind == coord.OpExists && strings.Contains(op.Path, "\x00"):
		r.refuse(codeBadArguments)
	case op.Kind != 0:
		m.Kind, m.Op = ensemble.Request, &op
	case r.op == opClose:
		m.Kind = ensemble.End
	case r.op == opPing:
		m.Kind, m.Xid = ensemble.Ping, xidPing
	default:
		if m.Kind, m.Command = ensemble.Control, d.command(r.op); m.Command == nil {
			r.refuse(codeMarshalling)
		}
	}
	return r
}

// refuse sends a ping in the request's place, so that the answer waits its turn.
func (r *request) refuse(code errorCode) { r.message.Kind, r.refusal = ensemble.Ping, code }

// decodeOp returns the zero Op if the request is not about the tree.
func (r *request) decodeOp(d *decoder) coord.Op {
	switch r.op {
	case opCreate, opCreate2, opCreateContainer, opCreateTTL:
		return d.create(r.op).alone(r.op)
	case opExists:
		return coord.Op{Kind: coord.OpExists, Path: d.path(), Watch: d.bool()}
	case opGetData:
		return coord.Op{Kind: coord.OpGet, Path: d.path(), Watch: d.bool()}
	case opGetChildren, opGetChildren2:
		return coord.Op{Kind: coord.OpChildren, Path: d.path(), Watch: d.bool()}
	case opGetACL:
		return coord.GetACLOp(d.path())
	case opSetACL:
		return coord.SetACLOp(d.path(), d.acl(), d.int32())
	case opSync:
		return coord.Op{Kind: coord.OpSync, Path: d.path()}
	case opMulti:
		return r.decodeMulti(d)
	}
	return d.versioned(r.op)
}

// versioned decodes the requests that are the same inside a multi and out.
func (d *decoder) versioned(op opcode) coord.Op {
	switch op {
	case opDelete:
		return coord.DeleteOp(d.path(), d.int32())
	case opSetData:
		return coord.SetOp(d.path(), d.bytes(), d.int32())
	case opCheck:
		return coord.CheckOp(d.path(), d.int32())
	}
	return coord.Op{}
}

func (r *request) decodeMulti(d *decoder) coord.Op {
	multi := coord.MultiOp()
	for {
		part, done, _ := form{op: opcode(d.int32())}, d.bool(), d.int32()
		if done || d.bad {
			return multi
		}
		var op coord.Op
		switch part.op {
		case opCreate, opCreate2, opCreateContainer, opCreateTTL:
			op, part = d.create(part.op).inMulti(part.op)
		default:
			op = d.versioned(part.op)
		}
		if op.Kind == 0 {
			d.fail()
		}
		multi.Ops, r.parts = append(multi.Ops, op), append(r.parts, part)
	}
}

// command returns nil for a mode or a type of watch that does not exist.
func (d *decoder) command(op opcode) ensemble.Command {
	switch op {
	case opAuth:
		d.int32() // a type, which means nothing
		return ensemble.Authenticate{Scheme: d.string(), Credential: d.string()}
	case opSetWatches, opSetWatches2:
		set := &ensemble.SetWatches{Since: d.int64(), Data: d.strings(), Absent: d.strings(), Children: d.strings()}
		if op == opSetWatches2 {
			set.Persistent, set.Recursive = d.strings(), d.strings()
		}
		return set
	case opAddWatch:
		switch path := d.path(); d.int32() {
		case 0:
			return ensemble.AddWatch{Path: path, Mode: ensemble.Persistent}
		case 1:
			return ensemble.AddWatch{Path: path, Mode: ensemble.Recursive}
		}
		return nil
	case opRemoveWatches, opCheckWatches:
		const children, data, both = 1, 2, 3
		path, which := d.path(), d.int32()
		watches := ensemble.RemoveWatches{Path: path, Data: which&data != 0, Children: which&children != 0}
		switch {
		case which < children || which > both:
			return nil
		case op == opCheckWatches:
			return ensemble.CheckWatches(watches)
		}
		return watches
	}
	return ensemble.Unimplemented{}
}

package zkproto

import (
	"slices"

	"github.com/paddock/paddock/coord"
)

// A ReplyHeader starts every frame from a server but the handshake.
type ReplyHeader struct {
	Xid  int32
	Zxid int64
	Code Code
}

// ReplyHeader reads [ReplyHeaderSize] bytes.
func (d *Decoder) ReplyHeader() ReplyHeader {
	return ReplyHeader{Xid: d.Int32(), Zxid: d.Int64(), Code: Code(d.Int32())}
}

// ReplyHeader appends [ReplyHeaderSize] bytes.
func (e *Encoder) ReplyHeader(h ReplyHeader) {
	e.Int32(h.Xid)
	e.Int64(h.Zxid)
	e.Int32(int32(h.Code))
}

// eventTypes is indexed by the number on the wire.
var eventTypes = []coord.EventType{
	1: coord.EventCreated, 2: coord.EventDeleted, 3: coord.EventDataChanged, 4: coord.EventChildrenChanged,
}

// Event reads what follows a header with [XidEvent]. A type that is not a
// change to a node makes the decoder bad.
func (d *Decoder) Event() coord.Event {
	typ, _, path := int(d.Int32()), d.Int32(), d.Path()
	if typ < 1 || typ >= len(eventTypes) {
		d.Fail()
		return coord.Event{}
	}
	return coord.Event{Type: eventTypes[typ], Path: path}
}

// Event appends what follows a header with [XidEvent].
func (e *Encoder) Event(event coord.Event) {
	const connected = 3
	e.Int32(int32(slices.Index(eventTypes, event.Type)))
	e.Int32(connected)
	e.Text(event.Path)
}

package simtest

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
	"github.com/paddock/paddock/coord/fault"
	"github.com/paddock/paddock/simbackend/internal/ensemble"
)

func (s *story) called(sub submission) {
	if s != nil && s.withCalls {
		what := sub.call.String()
		if ops := sub.call.Ops(); len(ops) > 0 {
			what = describeOps(ops)
		}
		s.add(callLine, label(sub.process.Client.Name), "calls "+what)
	}
}

func (s *story) delivered(p *ensemble.Pipe) {
	if m := p.Head(); s != nil && m.Kind == ensemble.Notify {
		s.add(stepLine, label(p.Conn.Client.Name), fmt.Sprintf("is notified: %q %v", m.Event.Path, m.Event.Type))
	}
}

func (s *story) overtook(first, second *ensemble.Pipe) {
	if s != nil {
		s.add(faultLine, "ORDER", describeMessage(first)+" overtakes "+describeMessage(second))
	}
}

func describeMessage(p *ensemble.Pipe) string {
	m, who := p.Head(), label(p.Conn.Client.Name)
	what := "connection"
	switch m.Kind {
	case ensemble.Notify:
		return "the notice to " + who
	case ensemble.Hangup:
		return "the end of " + who + "'s connection"
	case ensemble.End:
		what = "close"
	case ensemble.Request:
		what = m.Op.Kind.String()
	}
	if p.IsUp() {
		return who + "'s " + what
	}
	return "the reply to " + who + "'s " + what
}

// Served implements [ensemble.Narrator].
func (s *story) Served(c *ensemble.Conn, request, reply *ensemble.Message) {
	who, w := label(c.Client.Name), s.run.world
	switch {
	case reply.Kind == ensemble.Connect && request.Hello.SessionID == 0:
		s.mu.Lock()
		defer s.mu.Unlock()
		// Each later session of a client gets one more prime.
		name := who
		for _, owner := range s.sessions {
			if strings.TrimRight(owner, "'") == who {
				name += "'"
			}
		}
		s.sessions[uint64(reply.Hello.SessionID)] = name
	case reply.Kind == ensemble.End:
		s.add(stepLine, who, "closes its session")
	case reply.Kind == ensemble.Request && !request.Upkeep():
		text := describeOp(request.Op) + " -> " + describeResult(request.Op, reply.Result)
		if !request.Op.Kind.IsWrite() && w.Status(c.Server()).Zxid < w.Zxid() {
			text += fmt.Sprintf(" (from server %d, which is behind)", c.Server())
		}
		if request.Op == s.doomed {
			s.doomed, text = nil, text+", but the reply is lost"
		}
		s.add(stepLine, who, text)
	}
}

// Noted implements [ensemble.Narrator].
func (s *story) Noted(description string) { s.add(stepLine, "zk", description) }

// Struck implements [ensemble.Narrator].
func (s *story) Struck(f fault.Fault, leader bool, caught *coord.Op) {
	text := describeFault(f, leader, caught)
	if f.Kind == fault.KindHeal {
		s.add(stepLine, "heal", text)
		return
	}
	if f.Kind == fault.KindLoseReply {
		s.doomed = caught
	}
	s.add(faultLine, "FAULT", text)
	s.run.mu.Lock()
	histories := s.run.histories
	s.run.mu.Unlock()
	for _, h := range histories {
		h.Annotate(text)
	}
}

// The sentence for each fault, in which %[1]s is its victim and %[2]s the request caught.
var faultSentences = map[fault.Kind]string{
	fault.KindLoseRequest:    "%[1]s's %[2]s is lost on its way, and the connection with it",
	fault.KindLoseReply:      "the reply to %[1]s's next %[2]s is lost, and the connection with it",
	fault.KindDelay:          "the connection of %[1]s is held up",
	fault.KindDropConnection: "the connection of %[1]s is reset",
	fault.KindPartition:      "%[1]s is silently cut off",
	fault.KindRefuse:         "%[1]s is cut off, and its connections refused",
	fault.KindExpire:         "the session of %[1]s is ended from outside",
	fault.KindCrashClient:    "%[1]s crashes without closing its session",
	fault.KindPause:          "%[1]s is paused",
	fault.KindSkewClock:      "the clock of %[1]s is %[3]v",
	fault.KindDriftClock:     "the clock of %[1]s runs at %[4]v times the servers' rate",
	fault.KindCrashServer:    "%[1]s crashes",
	fault.KindRestartServer:  "%[1]s restarts",
	fault.KindFreeze:         "%[1]s freezes",
	fault.KindIsolate:        "%[1]s is silently cut from the other servers",
	fault.KindLag:            "%[1]s falls behind",
	fault.KindThrottle:       "the requests of %[1]s are throttled",
	fault.KindLimitTimeout:   "the limits on session timeouts change on %[1]s",
	fault.KindStallPings:     "the pings of %[1]s stall",
	fault.KindStallRequests:  "the queue of requests stalls on %[1]s",
	fault.KindHeal:           "the faults on %[1]s end",
}

func describeFault(f fault.Fault, leader bool, caught *coord.Op) string {
	victim, request := label(f.Client), "request"
	switch {
	case f.Client == fault.AllClients && f.Server == fault.AllServers:
		return "all faults end"
	case f.Client == fault.AllClients:
		victim = "every client"
	case f.Server == fault.AllServers:
		victim = "every server"
	case leader:
		victim = fmt.Sprintf("server %d, the leader,", f.Server)
	case f.Server != 0:
		victim = fmt.Sprintf("server %d", f.Server)
	}
	if caught != nil {
		if request = caught.Kind.String(); f.Kind == fault.KindLoseRequest {
			request = describeOp(caught)
		}
	}
	offset := f.Offset.String() + " ahead"
	if f.Offset < 0 {
		offset = (-f.Offset).String() + " behind"
	}
	text := fmt.Sprintf(faultSentences[f.Kind], victim, request, offset, f.Rate)
	if f.Duration > 0 {
		text += " for " + f.Duration.String()
	}
	if caught != nil && f.Server != 0 {
		text += ", with " + describeOp(caught) + " in flight"
	}
	return text
}

func describeOps(ops []coord.Op) string {
	const most = 6
	var texts []string
	for i := range min(len(ops), most) {
		texts = append(texts, describeOp(&ops[i]))
	}
	if len(ops) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(ops)-most))
	}
	return strings.Join(texts, ", ")
}

func describeOp(op *coord.Op) string {
	if op.Kind == coord.OpMulti {
		return "multi [" + describeOps(op.Ops) + "]"
	}
	text := op.Kind.String()
	if op.Mode&coord.Ephemeral != 0 {
		text += " ephemeral"
	}
	text += " " + strconv.Quote(op.Path)
	if len(op.Data) > 0 || op.Kind == coord.OpSet {
		text += " = " + describeData(op.Data)
	}
	if op.Kind != coord.OpCreate && op.Kind.IsWrite() && op.Version != coord.AnyVersion {
		text += fmt.Sprintf(" if version %d", op.Version)
	}
	if op.Watch {
		text += " and watch"
	}
	return text
}

func describeData(data []byte) string {
	if len(data) > 48 {
		return fmt.Sprintf("%q... (%d bytes)", data[:48], len(data))
	}
	return fmt.Sprintf("%q", data)
}

func describeResult(op *coord.Op, r *coord.Result) string {
	switch {
	case r.Err != nil:
		return r.Err.Error()
	case op.Kind == coord.OpGet:
		return fmt.Sprintf("%s, version %d", describeData(r.Data), r.Stat.Version)
	case op.Kind == coord.OpExists:
		return "it exists"
	case op.Kind == coord.OpChildren && len(r.Children) > 6:
		return fmt.Sprintf("%q and %d more", r.Children[:6], len(r.Children)-6)
	case op.Kind == coord.OpChildren:
		return fmt.Sprintf("%q", r.Children)
	case op.Kind == coord.OpCreate && op.Mode&coord.Sequential != 0:
		return "number " + strings.TrimPrefix(r.Path, op.Path)
	case op.Kind == coord.OpSet:
		return fmt.Sprintf("ok, version %d", r.Stat.Version)
	}
	return "ok"
}

// clientLog puts what a client's driver logs into the story: what the client
// believes, beside what the servers do.
type clientLog struct {
	story *story
	who   string
}

func (clientLog) NeverWaits()                              {}
func (clientLog) Enabled(context.Context, slog.Level) bool { return true }
func (h clientLog) WithGroup(string) slog.Handler          { return h }

func (h clientLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.who = label(attrs[0].Value.String())
	return h
}

func (h clientLog) Handle(_ context.Context, record slog.Record) error {
	attr := func(key string) string {
		for a := range record.Attrs {
			if a.Key == key {
				return a.Value.String()
			}
		}
		return ""
	}
	kind, text := stepLine, ""
	switch record.Message {
	case "connected":
		if time.Since(h.story.run.start) >= time.Millisecond {
			text = "opens a session on " + attr("server")
		}
	case "reconnected":
		text = "resumes its session on " + attr("server")
	case "disconnected":
		text = "is disconnected: " + attr("cause")
	case "expired":
		text = "learns that its session is over: " + attr("why")
	case "write failed":
		kind, text = userLine, "is told: "+attr("error") // A caller that gives up logs this itself, in no fixed order.
	case "session in doubt, leases end":
		text = "cannot confirm its session, so its leases end"
	}
	if text != "" {
		h.story.add(kind, h.who, text)
	}
	return nil
}

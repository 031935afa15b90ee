package layout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The fixed children of a recipe's path.
const (
	Locks   = "locks"    // a semaphore's waiters, a partitioner's locks by shard, and a schedule's runs
	Leases  = "leases"   // a semaphore's holders
	Plan    = "plan"     // a partitioner's assignment
	Members = "members"  // a partitioner's members
	LastRun = "last-run" // a schedule's record
	Ready   = "ready"    // exists during a double barrier's round
)

const (
	// SequenceDigits is the length of the number that a server adds to a sequential node's name.
	SequenceDigits = 10

	idLength      = 36 // of a UUID, and so of Session.NewID
	attemptPrefix = "_c_"
)

// A Marker follows the id in the name of a node that belongs to one call, and
// says what the node is for.
type Marker string

// The markers of contenders, which a sequence number follows.
const (
	Lock      Marker = "lock-"
	Latch     Marker = "latch-"
	Permit    Marker = "lease-"
	Write     Marker = "__WRIT__"
	Read      Marker = "__READ__"
	KazooLock Marker = "__lock__"
	KazooRead Marker = "__rlock__"
)

// The markers of tickets, and of the receipt that a used ticket leaves for a moment.
const (
	UpdateTicket  Marker = "update"
	BarrierTicket Marker = "barrier"
	PutTicket     Marker = "put"
	Receipt       Marker = "done"
)

// Name returns _c_<id>-<marker>, as Curator names the node of one attempt.
func (m Marker) Name(id string) string { return attemptPrefix + id + "-" + string(m) }

// Shared reports whether m marks a reader, which does not conflict with other readers.
func (m Marker) Shared() bool { return m == Read || m == KazooRead }

var ticketName = regexp.MustCompile(`^_c_[0-9a-f-]{36}-(update|barrier|put|done)$`)

// IsTicket reports whether name is the ticket or the receipt of a write in progress.
// For the ticket of a claim, see [IsClaimTicket].
func IsTicket(name string) bool { return ticketName.MatchString(name) }

// A Contender is the name of a node that holds or waits for a lock, a permit or leadership.
type Contender struct {
	Name     string
	Marker   Marker
	Sequence int64 // negative once the server's counter has wrapped
}

// ParseContender reports false for a name that is no contender's. It knows every
// kind of lock: where two meet on a path, waiting is safer than ignoring the other.
func ParseContender(name string) (Contender, bool) {
	for _, m := range [...]Marker{Lock, Latch, Permit, Write, Read, KazooLock, KazooRead} {
		at := strings.LastIndex(name, string(m))
		if at < 0 || (at > 0 && m[0] != '_' && name[at-1] != '-') { // "block-0000000001" is no lock.
			continue
		}
		if digits := name[at+len(m):]; len(digits) >= SequenceDigits && digits[0] != '+' {
			if sequence, err := strconv.ParseInt(digits, 10, 32); err == nil {
				return Contender{name, m, sequence}, true
			}
		}
	}
	return Contender{}, false
}

// earlyTag is the fourth group of the id of a mutex's contender that lists before its turn.
// No random UUID has it, and neither has any from Session.NewID.
const earlyTag = "-ea71-"

// Early returns an id for such a contender.
func Early(id string) string { return id[:18] + earlyTag + id[24:] }

// IsEarly reports whether name is that of a contender whose id is from [Early].
func IsEarly(name string) bool {
	id, ok := strings.CutPrefix(name, attemptPrefix)
	return ok && len(id) > idLength && id[18:24] == earlyTag
}

// Contenders returns the contenders among names, first to last.
func Contenders(names []string) (all []Contender) {
	for _, name := range names {
		if c, ok := ParseContender(name); ok {
			all = append(all, c)
		}
	}
	slices.SortStableFunc(all, func(a, b Contender) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return all
}

var participantName = regexp.MustCompile(`^(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32})$`)

// rollCallTag is the fourth group of the name of a participant that answers a
// roll call. No random UUID has it.
const rollCallTag = "ca11"

// Participant returns the name of a double barrier's participant that answers roll calls.
func Participant(id string) string {
	h := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x-%x-%x-%s-%x", h[:4], h[4:6], h[6:8], rollCallTag, h[8:14])
}

// IsParticipant reports whether name is a UUID, as Paddock, Curator or kazoo writes it.
func IsParticipant(name string) bool { return participantName.MatchString(name) }

// AnswersRollCall reports whether name is from [Participant].
func AnswersRollCall(name string) bool {
	return len(name) == idLength && name[19:23] == rollCallTag && IsParticipant(name)
}

var endsInID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// SplitSequence splits a name that a server may have numbered. It reports false
// for one that ends in a UUID whose last digits happen to be decimal, as those of
// delayed items, dead letters and instances do.
func SplitSequence(name string) (prefix string, sequence int64, ok bool) {
	at := max(0, len(name)-SequenceDigits)
	n, err := strconv.ParseUint(name[at:], 10, 31)
	if len(name) < SequenceDigits || err != nil || endsInID.MatchString(name) || IsParticipant(name) {
		return "", 0, false
	}
	return name[:at], int64(n), true
}

// WithSequence returns the name that a server gives to a sequential node.
func WithSequence(prefix string, sequence int64) string {
	return fmt.Sprintf("%s%0*d", prefix, SequenceDigits, sequence)
}

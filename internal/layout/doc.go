// Package layout formats and parses every name that a recipe or a move stores.
//
// The names are stored data, shared with earlier releases and with Curator and kazoo, so they
// do not change. Below, P is a recipe's path, U is an id in the form of a UUID that is new for
// each attempt, and N is the server's ten-digit sequence number. A recipe leaves alone any child
// that is not described here. An ordinary node is neither ephemeral nor a container.
//
// # Locks and elections
//
// A contender is an ephemeral sequential node that holds its id as UTF-8. Missing parents are
// made as containers. Any child counts as a contender if its name ends in lock-, latch-, lease-,
// __WRIT__, __READ__, __lock__ or __rlock__, followed by N.
//
//   - Mutex: P/_c_U-lock-N. A MultiMutex has one at each of its paths. If the fourth group of U is
//     ea71, the contender is early: it never downgrades. If it takes its token from a listing that has
//     nobody ahead of it and an early contender behind it, it then writes its node, with the same data.
//   - RWMutex: P/_c_U-__READ__N and P/_c_U-__WRIT__N. A downgraded reader has its writer's N.
//   - Semaphore: waiters queue at P/locks/_c_U-lock-N. The first of them, and the holders, are
//     P/leases/_c_U-lease-N.
//   - Election and HeartbeatLatch: P/_c_U-latch-N.
//
// With 32 candidates or more, an election keeps the line "front" in P, followed by the first four
// names of some listing, one to a line. That spares observers a listing. Other data in P is left
// alone. An observer that finds it out of date gives the new leader 500 ms to store it again.
// Curator's candidates do not store it, so under such a leader each observer lists P when its
// last listing is used up, or when many in a row have gone.
//
// # Tickets
//
// A write that applies once creates an ephemeral ticket, and exchanges it for a receipt beside it,
// _c_U-done. From its fourth write in a row, each within 500 ms of the last, a value, counter or
// queue keeps the receipt as its next ticket. It deletes that 500 ms after its last write.
//
// # Value and Counter
//
// P is ordinary, and tickets are P/_c_U-update. A value is its bytes as they are. An absent node,
// and an empty one that was never set, both read as empty at version 0. A counter is 8 bytes,
// big-endian and signed, and absent or empty is 0.
//
// # Group and Discovery
//
// A group's member is the ephemeral node P/<id>, which holds the member's data. Children that are
// not ephemeral are ignored. An instance is the ephemeral node P/<service>/<id>. Missing parents
// of both are made as containers.
//
// An instance holds Curator's JSON: name, id, address, port, sslPort, payload, registrationTimeUTC,
// serviceType, uriSpec, and enabled only if that is false. As for Curator, a number that is read may
// be text or have a fraction.
//
// # Partitioner
//
//   - P/plan is a value with a JSON object, from a member's node name to its sorted shards. After
//     the name come the Ts of the leavers that had those shards, each after a space. A shard
//     remembers its last eight leavers. Before those, @T says that the shards return to that id
//     once two members no longer share an id. The name "" has the shards that are not dealt yet.
//     An empty value means no shards.
//   - P/members/_c_U-T-lease-N is ephemeral. It holds the member's id, and is written again to answer
//     a newcomer. T is the first 12 hex digits of the id's SHA-256, which 1589cc9 leaves out.
//   - P/locks/<shard>/_c_U-lock-N is a mutex's contender with the member's id. The first is the owner.
//
// # Queue
//
// The layout is Paddock's own, since a take can stay cheap only if priorities are listed apart.
// PPP is a priority.
//
//   - P/priority-PPP is an empty container, whose version rises with each put. A consumer deletes it
//     if it has no items and a worse priority has some.
//   - P/priority-PPP/_c_U-item-N is ordinary, and holds an item. Its version counts the item's
//     deliveries, and half its child version counts those that were interrupted.
//   - P/delayed/<due>-PPP-U is an item that is delayed or backs off. It is due at that Unix time, in
//     16 digits of milliseconds. Unless it backs off, U starts with a zxid from the time of the put.
//   - P/dead/PPP-<deliveries>-U is a dead letter. The same name with -error holds up to 2 KB of its
//     last error.
//   - P/keys/K holds the SHA-256 of a key in hex, of which K is the first 12 digits. Its one child,
//     <item's name>,<directory>, points at the key's item. From that item's last delivery on, it
//     holds the consumer's limit of deliveries in decimal.
//   - P/idle/_c_U-lock-N is ephemeral and empty. It is a waiting consumer's place in line.
//   - P/taken-<item's name> is ephemeral, and holds the claim's U. Deleting it frees the item.
//   - P/_c_U-claim-<item's name> is the claim's ticket, which its guard checks.
//   - P/_c_U-put is a put's ticket.
//   - P/outbox is ordinary. On PostgreSQL it holds the id of the last item that came from an SQL
//     transaction.
//   - P/revision is ordinary and empty. Its version rises with each new priority and each release.
//
// The directories delayed, dead, keys and idle are containers, and the children of the first three are
// ordinary. In the U of an item that has been retried or has fallen due, the first group is the Unix time
// at which it first came in line, and the fourth is e and its earlier deliveries, all in hex. With a key, d
// takes the place of e, and the fifth group is K. Any other item with a key has f000 and K.
//
// # Schedule
//
// P/last-run is a value with JSON: cursor, up to which times are dealt with; next; and last, with its
// at, by, lease, ended and error. A run holds P/locks/_c_U-lock-N, with its id.
//
// # Barriers
//
// A barrier's P is ordinary and empty, and exists while the barrier is closed. Its tickets are its
// siblings, _c_U-barrier. Missing parents are made as containers.
//
// A double barrier's P is ordinary, and holds the last round's names, one to a line. P/ready exists
// during a round. Participants are the ephemeral nodes P/U. One that answers the roll call has ca11
// as the fourth group of its name, and holds nothing, or "called U" or "present U" with the caller's
// name. The lowest name of a round goes last, as Curator expects.
//
// # Moves and raised tokens
//
//   - /zookeeper/paddock holds the line "paddock-offsets 1", and then a line "OFFSET ROOT" for each
//     root. Where roots nest, the largest applies.
//   - /zookeeper/paddock-moves/<root, URL-escaped>, or on a store /.paddock-move in the root, is a
//     closed root's record. It is JSON with format (1), state, peer, floor and nodes, and goes when
//     the root is opened.
//   - The same name with =lock is an ephemeral node, while a command works on the root.
//   - /zookeeper/paddock-roots/<root, URL-escaped> is empty. It marks a root that a move has filled,
//     so that no later move nests another in it.
//   - .paddock-move in a closed root on ZooKeeper is empty. It keeps the servers from sweeping a tree
//     of containers and TTL nodes, which a client could then make again, open.
//   - In the access lists of a closed root on ZooKeeper, each entry has bit 16 set, and the
//     permissions that were taken away eight bits up. An entry with bit 17 is the mover's.
package layout

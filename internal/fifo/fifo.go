// Package fifo uses a slice as a queue.
package fifo

// Pop removes the head of a queue. An emptied queue keeps its memory, so one
// item at a time allocates nothing.
func Pop[T any](queue *[]T) T {
	var zero T
	q := *queue
	head := q[0]
	q[0] = zero
	if len(q) == 1 {
		*queue = q[:0]
	} else {
		*queue = q[1:]
	}
	return head
}

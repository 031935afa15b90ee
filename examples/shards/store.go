package shards

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
)

// A Store takes reports, and refuses one whose token is below the highest that
// it has seen for the shard.
type Store struct {
	// Accepted is told of each report that is stored.
	Accepted func(shard, from string)

	mu      sync.Mutex
	highest map[string]int64
}

func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	shard := strings.TrimPrefix(r.URL.Path, "/")
	token, _ := strconv.ParseInt(r.FormValue("token"), 10, 64) // Without one it is 0.
	s.mu.Lock()
	defer s.mu.Unlock()
	if token < s.highest[shard] {
		w.WriteHeader(http.StatusConflict)
		return
	}
	if s.highest == nil {
		s.highest = map[string]int64{}
	}
	s.highest[shard] = token
	s.Accepted(shard, r.FormValue("from"))
}

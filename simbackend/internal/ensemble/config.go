package ensemble

import (
	"fmt"
	"strings"
	"time"

	"github.com/paddock/paddock/coord"
)

// Config holds an ensemble's settings. Package simbackend describes them.
type Config struct {
	Servers           int
	Tick              time.Duration
	MinSessionTimeout time.Duration // zero for 2 ticks
	MaxSessionTimeout time.Duration // zero for 20 ticks
	SyncLimit         int
	ElectionTime      time.Duration
	Latency           time.Duration
	ServiceTime       time.Duration
	OutstandingLimit  int
	MaxRequestSize    int
	Seed              uint64
	Store             bool
	ShortLeases       bool   // the store rounds no lease up, as on PostgreSQL
	Version           string // Version38 or Version39, once NewConfig has checked it
}

// The releases of ZooKeeper that the simulator plays.
const (
	Version38 = "3.8.0"
	Version39 = "3.9.3"
)

// NewConfig applies opts to ZooKeeper's defaults and checks the result.
func NewConfig[Option ~func(*Config)](opts ...Option) (Config, error) {
	c := Config{
		Servers: 3, Tick: 2 * time.Second, SyncLimit: 5, ElectionTime: 200 * time.Millisecond,
		OutstandingLimit: 1000, MaxRequestSize: 1<<20 - 1,
	}
	for _, o := range opts {
		o(&c)
	}
	if c.MinSessionTimeout == 0 {
		c.MinSessionTimeout = 2 * c.Tick
	}
	if c.MaxSessionTimeout == 0 {
		c.MaxSessionTimeout = 20 * c.Tick
	}
	switch strings.TrimPrefix(strings.TrimSpace(c.Version), "v") {
	case "", "3.8", Version38:
		c.Version = Version38
	case "3.9", Version39:
		c.Version = Version39
	default:
		return c, fmt.Errorf("%w: Version is %q, and must be %s or %s", coord.ErrInvalid, c.Version, Version38, Version39)
	}
	const day = 24 * time.Hour
	for _, err := range []error{
		within("Servers", c.Servers, 1, 9),
		within("Tick", c.Tick, time.Millisecond, time.Hour),
		within("MinSessionTimeout", c.MinSessionTimeout, time.Millisecond, 24*day),
		within("MaxSessionTimeout", c.MaxSessionTimeout, time.Millisecond, 24*day),
		within("SyncLimit", c.SyncLimit, 1, 10_000),
		within("ElectionTime", c.ElectionTime, 0, day),
		within("Latency", c.Latency, 0, day),
		within("ServiceTime", c.ServiceTime, 0, day),
		within("OutstandingLimit", c.OutstandingLimit, 1, 1<<30),
		within("MaxRequestSize", c.MaxRequestSize, 128, 1<<30),
	} {
		if err != nil {
			return c, err
		}
	}
	if c.MinSessionTimeout > c.MaxSessionTimeout {
		return c, fmt.Errorf("%w: MinSessionTimeout (%v) is above MaxSessionTimeout (%v)",
			coord.ErrInvalid, c.MinSessionTimeout, c.MaxSessionTimeout)
	}
	return c, nil
}

func within[T int | time.Duration](setting string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%w: %s is %v, and must be from %v to %v", coord.ErrInvalid, setting, value, least, most)
	}
	return nil
}

package otelcoord

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/paddock/paddock/recipes"
)

type leaseInstruments struct {
	waits, holds     metric.Float64Histogram
	holding, leading metric.Int64UpDownCounter
	lost             metric.Int64Counter
}

func (l *leaseInstruments) declareLeases(meter metric.Meter) error {
	bounds := []float64{.001, .005, .025, .1, .5, 2.5, 10, 60, 300, 3600}
	var errs [5]error
	l.waits, errs[0] = seconds(meter, "paddock.lease.wait", "How long an attempt to get a lease took.", bounds...)
	l.holds, errs[1] = seconds(meter, "paddock.lease.hold", "How long a lease was held.", bounds...)
	l.holding, errs[2] = meter.Int64UpDownCounter("paddock.leases.held", metric.WithDescription("Leases held now."))
	l.leading, errs[3] = meter.Int64UpDownCounter("paddock.leader", metric.WithDescription("Elections that this client leads now."))
	l.lost, errs[4] = meter.Int64Counter("paddock.leases.lost", metric.WithDescription("Leases that ended without being released, by cause."))
	return errors.Join(errs[:]...)
}

// startAtZero makes the series that alerts use exist: a rate misses a counter's first value.
func (r *reporter) startAtZero(ctx context.Context) {
	r.leading.Add(ctx, 0, r.labels())
	for _, cause := range []string{"in_doubt", "expired", "closed", "deleted", "no_beat", "error"} {
		r.lost.Add(ctx, 0, r.labels(attribute.String("cause", cause)))
	}
}

func (r *reporter) count(ctx context.Context, recipe string, change int64) {
	r.holding.Add(ctx, change, r.labels(attribute.String("recipe", recipe)))
	if recipe == "Election" || recipe == "HeartbeatLatch" {
		r.leading.Add(ctx, change, r.labels())
	}
}

func (r *reporter) spanSince(ctx context.Context, name, path string, start time.Time) trace.Span {
	_, span := r.tracer.Start(ctx, name, trace.WithTimestamp(start), trace.WithAttributes(attribute.String("paddock.path", path)))
	return span
}

func (r *reporter) waited(ctx context.Context, w recipes.Wait) {
	outcome := outcomeOf(w.Err)
	r.waits.Record(ctx, time.Since(w.Start).Seconds(), r.labels(attribute.String("recipe", w.Recipe), attribute.String("outcome", outcome)))
	if w.Err == nil {
		r.count(ctx, w.Recipe, 1)
	}
	span := r.spanSince(ctx, "paddock wait "+w.Recipe, w.Path, w.Start)
	fail(span, outcome, w.Err)
	span.End()
}

func (r *reporter) held(ctx context.Context, h recipes.Hold) {
	r.holds.Record(ctx, time.Since(h.Start).Seconds(), r.labels(attribute.String("recipe", h.Recipe)))
	r.count(ctx, h.Recipe, -1)
	span := r.spanSince(ctx, "paddock hold "+h.Recipe, h.Path, h.Start)
	if h.Lost != "" {
		r.lost.Add(ctx, 1, r.labels(attribute.String("cause", strings.ReplaceAll(h.Lost, " ", "_"))))
		span.SetStatus(codes.Error, "lease lost: "+h.Lost)
	}
	span.End()
}

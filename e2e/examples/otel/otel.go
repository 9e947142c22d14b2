// Package otel turns procsafe's steps into OpenTelemetry spans. Copy it into a runner, and call
// procsafe with trace.With(ctx, otel.Tracer{Tracer: provider.Tracer("procsafe")}).
package otel

import (
	"context"
	"log/slog"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	oteltrace "go.opentelemetry.io/otel/trace"

	"github.com/procsafe/procsafe/trace"
)

// A Tracer is a trace.Tracer.
type Tracer struct{ Tracer oteltrace.Tracer }

// Start begins a span below that of ctx.
func (t Tracer) Start(ctx context.Context, name string, attrs ...slog.Attr) (context.Context, trace.Span) {
	ctx, started := t.Tracer.Start(ctx, name, oteltrace.WithAttributes(convert(attrs)...))
	return ctx, span{started}
}

type span struct{ span oteltrace.Span }

func (s span) End(err error, attrs ...slog.Attr) {
	s.span.SetAttributes(convert(attrs)...)
	if err != nil {
		s.span.SetStatus(codes.Error, err.Error())
	}
	s.span.End()
}

func convert(attrs []slog.Attr) (converted []attribute.KeyValue) {
	for _, attr := range attrs {
		key := attribute.Key("procsafe." + attr.Key)
		switch attr.Value.Kind() {
		case slog.KindBool:
			converted = append(converted, key.Bool(attr.Value.Bool()))
		case slog.KindInt64:
			converted = append(converted, key.Int64(attr.Value.Int64()))
		default:
			converted = append(converted, key.String(attr.Value.String()))
		}
	}
	return converted
}

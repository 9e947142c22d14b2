package trace_test

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/trace"
)

type printer struct{ name string }

func (printer) Start(ctx context.Context, name string, _ ...slog.Attr) (context.Context, trace.Span) {
	return ctx, printer{name}
}

func (p printer) End(_ error, attrs ...slog.Attr) { fmt.Println(p.name, attrs) }

func ExampleWith() {
	ctx := trace.With(context.Background(), printer{})
	_, _ = execx.Run(ctx, exec.Command("git", "version"), execx.Options{})
	// Output: exec [outcome=ok exit_code=0 killed=false survivors=false]
}

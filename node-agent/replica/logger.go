package replica

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
)

// catch turns a panic of Raft, which is how it reports a failed read or a broken invariant, into an error.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		panic(cause)
	case error:
		*err = fmt.Errorf("raft stopped: %w", cause)
	default:
		*err = fmt.Errorf("raft stopped: %v", cause)
	}
}

// raftLogger passes Raft's lines on at the debug level. The loop logs what matters to operators.
type raftLogger struct{ log *slog.Logger }

func (l raftLogger) debug(text func() string) {
	if l.log.Enabled(context.Background(), slog.LevelDebug) {
		l.log.Debug(text(), "source", "raft")
	}
}

func (raftLogger) Debug(...any)          {}
func (raftLogger) Debugf(string, ...any) {}
func (l raftLogger) Info(v ...any)       { l.debug(func() string { return fmt.Sprint(v...) }) }
func (l raftLogger) Infof(format string, v ...any) {
	l.debug(func() string { return fmt.Sprintf(format, v...) })
}
func (l raftLogger) Warning(v ...any)                 { l.Info(v...) }
func (l raftLogger) Warningf(format string, v ...any) { l.Infof(format, v...) }
func (l raftLogger) Error(v ...any)                   { l.log.Error(fmt.Sprint(v...), "source", "raft") }
func (l raftLogger) Errorf(format string, v ...any)   { l.Error(fmt.Sprintf(format, v...)) }
func (l raftLogger) Fatal(v ...any)                   { l.Panic(v...) }
func (l raftLogger) Fatalf(format string, v ...any)   { l.Panicf(format, v...) }
func (raftLogger) Panic(v ...any)                     { panic(fmt.Sprint(v...)) }
func (raftLogger) Panicf(format string, v ...any)     { panic(fmt.Sprintf(format, v...)) }

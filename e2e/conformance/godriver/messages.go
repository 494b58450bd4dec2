package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/propagation"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/telemetry"
)

// blob is bytes, which travel as base64 or as SIZE*BYTE.
type blob []byte

func (b *blob) UnmarshalText(text []byte) (err error) {
	if !bytes.ContainsRune(text, '*') {
		*b, err = base64.StdEncoding.AppendDecode(nil, text)
		return err
	}
	var size int
	var fill byte
	_, err = fmt.Sscanf(string(text), "%d*%d", &size, &fill)
	*b = bytes.Repeat([]byte{fill}, size)
	return err
}

func (b blob) MarshalText() ([]byte, error) { //nolint:unparam // The signature is encoding.TextMarshaler's.
	if len(b) > 1024 && bytes.Count(b, b[:1]) == len(b) {
		return fmt.Appendf(nil, "%d*%d", len(b), b[0]), nil
	}
	return base64.StdEncoding.AppendEncode(nil, b), nil
}

type request struct {
	Op, Client, Keyspace, Traceparent string
	TimeoutMs, MaxStalenessMs         int64

	Key, Value                                   blob
	Keys                                         []blob
	Writes                                       []request
	Delta                                        int64   `json:",string"`
	IfVersion                                    *uint64 `json:",string"`
	TTLMs, ExpireAtMs                            *int64
	IfAbsent, IfPresent, KeepExpiry, NeverExpire bool

	Start, End, Prefix, Cursor             blob
	Reverse, KeysOnly                      bool
	Limit, PageBytes, Take, Threads, Times int
	Part                                   struct{ Start, End blob }

	Records       []request
	LoadID        blob
	Version       uint64 `json:",string"`
	KeepVersions  bool
	ExpectedBytes uint64
	Parallel      int

	RootTraceRatio                               *float64
	Endpoints                                    []string
	MaxInFlight                                  int
	LowPriority, TLS                             bool
	CAFile, CertFile, KeyFile, ServerName, Token string
}

func milliseconds(count int64) time.Duration { return time.Duration(count) * time.Millisecond }

func (r request) config(exports *telemetry.Telemetry) kaiso.Config {
	return kaiso.Config{
		TracerProvider: exports.TracerProvider(), MeterProvider: exports.MeterProvider(), RootTraceRatio: *cmp.Or(r.RootTraceRatio, new(1.0)),
		Endpoints: r.Endpoints, Timeout: milliseconds(r.TimeoutMs), MaxInFlight: r.MaxInFlight, LowPriority: r.LowPriority,
		TLS: r.TLS, CAFile: r.CAFile, CertFile: r.CertFile, KeyFile: r.KeyFile, ServerName: r.ServerName, Token: kaiso.Token(r.Token),
	}
}

func (r request) context() (context.Context, context.CancelFunc) {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": r.Traceparent})
	if r.TimeoutMs == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, milliseconds(r.TimeoutMs))
}

func (r request) keyRange() kaiso.Range {
	return kaiso.Range{Start: r.Start, End: r.End, Prefix: r.Prefix}
}

func (r request) scanOptions() kaiso.ScanOptions {
	return kaiso.ScanOptions{
		Reverse: r.Reverse, KeysOnly: r.KeysOnly, Limit: r.Limit, PageBytes: r.PageBytes, Cursor: r.Cursor,
		MaxStaleness: milliseconds(r.MaxStalenessMs), Part: kaiso.Part{Start: r.Part.Start, End: r.Part.End},
	}
}

func (r request) writeOptions() (options []kaiso.WriteOption) {
	switch {
	case r.IfAbsent:
		options = append(options, kaiso.IfAbsent())
	case r.IfPresent:
		options = append(options, kaiso.IfPresent())
	case r.IfVersion != nil:
		options = append(options, kaiso.IfVersion(*r.IfVersion))
	}
	switch {
	case r.TTLMs != nil:
		options = append(options, kaiso.TTL(milliseconds(*r.TTLMs)))
	case r.ExpireAtMs != nil:
		options = append(options, kaiso.ExpireAt(time.UnixMilli(*r.ExpireAtMs)))
	case r.KeepExpiry:
		options = append(options, kaiso.KeepExpiry())
	case r.NeverExpire:
		options = append(options, kaiso.NeverExpire())
	}
	return options
}

func (r request) write() kaiso.Write {
	switch r.Op {
	case "put":
		return kaiso.Put(r.Key, r.Value, r.writeOptions()...)
	case "delete":
		return kaiso.Delete(r.Key, r.writeOptions()...)
	case "increment":
		return kaiso.Increment(r.Key, r.Delta, r.writeOptions()...)
	}
	return kaiso.Touch(r.Key, r.writeOptions()...)
}

type answer map[string]any

var causes = map[error]string{
	kaiso.ErrNotFound: "notFound", kaiso.ErrConditionFailed: "conditionFailed", kaiso.ErrNotACounter: "notCounter",
	kaiso.ErrOverflow: "overflow", kaiso.ErrInvalid: "invalid", kaiso.ErrLimitExceeded: "limitExceeded",
	kaiso.ErrUnknownKeyspace: "unknownKeyspace", kaiso.ErrUnavailable: "unavailable", kaiso.ErrOverloaded: "overloaded",
	kaiso.ErrNoSpace: "noSpace", kaiso.ErrSessionExpired: "sessionExpired", kaiso.ErrCorrupt: "corrupt",
	kaiso.ErrClosed: "closed", errors.ErrUnsupported: "unsupported", kaiso.ErrCertificate: "certificate",
	kaiso.ErrUnauthenticated: "unauthenticated", kaiso.ErrPermissionDenied: "permissionDenied",
}

// unless returns the answer, or the error in its place.
func (a answer) unless(err error) answer {
	if err == nil {
		return a
	}
	failure := answer{
		"message": err.Error(), "timedOut": errors.Is(err, context.DeadlineExceeded), "mayHaveApplied": errors.Is(err, kaiso.ErrMayHaveApplied),
	}
	var names []string
	for cause, name := range causes {
		if errors.Is(err, cause) {
			names = append(names, name)
		}
	}
	if failure["cause"] = strings.Join(names, " and "); names == nil && errors.Is(err, context.DeadlineExceeded) {
		failure["cause"] = "timeout"
	}
	if details, ok := errors.AsType[*kaiso.Error](err); ok {
		failure["limit"], failure["currentVersion"] = details.Limit, fmt.Sprint(details.CurrentVersion)
		if details.BatchIndex >= 0 {
			failure["batchIndex"] = details.BatchIndex
		}
	}
	return answer{"error": failure}
}

func entryAnswer(entry kaiso.Entry) answer {
	a := answer{"key": blob(entry.Key), "value": blob(entry.Value), "version": fmt.Sprint(entry.Version)}
	if !entry.ExpiresAt.IsZero() {
		a["expiresAtMs"] = entry.ExpiresAt.UnixMilli()
	}
	return a
}

func writeAnswer(result kaiso.WriteResult) answer {
	return answer{"version": fmt.Sprint(result.Version), "counter": fmt.Sprint(result.Counter)}
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

package access

import (
	"net"
	"net/http"
	"net/netip"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"kaiso.dev/kaiso/internal/signin"
)

// Handler admits an HTTP request by its token, as it would an RPC whose method is the request's path.
// A Guard serves either this or ServerOptions.
func (g *Guard) Handler(next http.Handler) http.Handler {
	if g.Keyring == nil {
		return next
	}
	g.strangers, g.known = rate.NewLimiter(refusalsPerSecond, refusalsAtOnce), rate.NewLimiter(refusalsPerSecond, refusalsAtOnce)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := netip.ParseAddrPort(r.RemoteAddr) // It is only logged.
		ctx, err := g.admit(peer.NewContext(r.Context(), &peer.Peer{Addr: net.TCPAddrFromAddrPort(from)}),
			&tap.Info{FullMethodName: signin.Redact(r.URL.Path), Header: metadata.MD{signin.TokenHeader: r.Header.Values(signin.TokenHeader)}})
		switch refusal := status.Convert(err); refusal.Code() {
		case codes.OK:
			next.ServeHTTP(w, r.WithContext(ctx))
		case codes.Unauthenticated:
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, refusal.Message(), http.StatusUnauthorized)
		case codes.PermissionDenied:
			http.Error(w, refusal.Message(), http.StatusForbidden)
		default:
			http.Error(w, refusal.Message(), http.StatusServiceUnavailable)
		}
	})
}

package admission

import (
	"context"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/grpc/peer"
)

const (
	sweepEvery = time.Second
	// A connection is stalled once it has not moved a quarter of its messages' bytes in this many sweeps.
	stalledSweeps = 5
	// A connection makes way once it has had no call for this many sweeps. Closing one that is in use
	// would leave the outcome of a write unknown, and its client would only come back.
	unusedSweeps = 30
)

// standing is what a connection has been used for.
type standing = int32

const (
	// A newcomer has made no call but probes. It cannot be refused, since it may be a peer's:
	// the oldest makes way for it.
	newcomer standing = iota
	ofClient
	ofPeer
)

// connection is the accounts of one socket. gRPC gets the socket itself, since it reads a wrapped
// one less well, so its end is found by looking.
type connection struct {
	socket                           net.Conn
	standing                         atomic.Int32
	messages, reads, streams, probes Account

	// These belong to the sweep: the balance of messages when it last made progress.
	heldThen, returnedThen, idleSweeps int
	// These are under the lock of connections: who made its first call, how many calls it had
	// finished at the last sweep, and for how many sweeps it has had none.
	principal            string
	callsThen, unusedFor int
}

// noteUse starts unusedFor anew if a call is open, or has been since it was last called.
func (c *connection) noteUse() {
	if open, calls := c.streams.balance(); open > 0 || calls != c.callsThen {
		c.callsThen, c.unusedFor = calls, 0
	}
}

func (c *connection) ended() bool {
	raw, err := c.socket.(syscall.Conn).SyscallConn()
	return err != nil || raw.Control(func(uintptr) {}) != nil
}

// stalled must be called once in each sweep.
func (c *connection) stalled() bool {
	held, returned := c.messages.balance()
	if c.idleSweeps++; min(held, c.heldThen) <= floorBytes || returned-c.returnedThen >= c.heldThen/4 {
		c.heldThen, c.returnedThen, c.idleSweeps = held, returned, 0
	}
	return c.idleSweeps >= stalledSweeps
}

// connections are a server's open ones.
type connections struct {
	limit int // Of clients' connections, and again of newcomers.
	// byAddress has the very pointer that the socket gives as its remote address for a key.
	byAddress sync.Map

	mu     sync.Mutex
	open   []*connection // The oldest first.
	counts [ofPeer + 1]int
}

func (cs *connections) add(c *connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if !cs.hasRoom(newcomer) {
		oldest := slices.IndexFunc(cs.open, func(c *connection) bool { return c.standing.Load() == newcomer })
		cs.open[oldest].socket.Close()
		cs.forgetEnded()
	}
	cs.open = append(cs.open, c)
	cs.counts[newcomer]++
	cs.byAddress.Store(c.socket.RemoteAddr(), c)
}

// of returns a call's connection, or nil if that has ended.
func (cs *connections) of(ctx context.Context) *connection {
	from, _ := peer.FromContext(ctx)
	found, _ := cs.byAddress.Load(from.Addr)
	c, _ := found.(*connection)
	return c
}

// promote gives a newcomer its standing, and reports whether it may make calls.
func (cs *connections) promote(c *connection, to standing, principal string) bool {
	if c.standing.Load() != newcomer {
		return true
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c.standing.Load() == newcomer && (to == ofPeer || cs.makeRoom(principal)) && !c.ended() {
		c.principal = principal
		c.standing.Store(to)
		cs.counts[newcomer]--
		cs.counts[to]++
	}
	return c.standing.Load() != newcomer
}

// makeRoom reports whether a client may have one more connection, for which it may close another.
func (cs *connections) makeRoom(principal string) bool {
	if principal != "" && cs.counts[ofClient] >= cs.limit/2 {
		cs.forgetEnded()
		if own := cs.clients(principal); len(own) >= max(cs.limit/2, 1) {
			return cs.closeIdlest(own)
		}
	}
	return cs.hasRoom(ofClient) || cs.closeIdlest(cs.clients(""))
}

// clients returns the connections of a principal, or with none, of all clients.
func (cs *connections) clients(principal string) []*connection {
	return slices.DeleteFunc(slices.Clone(cs.open), func(c *connection) bool {
		return c.standing.Load() != ofClient || principal != "" && c.principal != principal
	})
}

// closeIdlest closes the one that has been unused for longest, if that is long enough.
func (cs *connections) closeIdlest(among []*connection) bool {
	var idlest *connection
	for _, c := range among {
		if c.noteUse(); c.unusedFor >= unusedSweeps && (idlest == nil || c.unusedFor > idlest.unusedFor) {
			idlest = c
		}
	}
	if idlest != nil {
		idlest.socket.Close()
		cs.forgetEnded()
	}
	return idlest != nil
}

func (cs *connections) hasRoom(s standing) bool {
	if cs.counts[s] >= cs.limit {
		cs.forgetEnded()
	}
	return cs.counts[s] < cs.limit
}

func (cs *connections) forgetEnded() {
	cs.open = slices.DeleteFunc(cs.open, func(c *connection) bool {
		if !c.ended() {
			return false
		}
		cs.counts[c.standing.Load()]--
		cs.byAddress.Delete(c.socket.RemoteAddr())
		c.messages.close()
		return true
	})
}

// sweep closes the stalled connections if memory is short.
func (cs *connections) sweep(short bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.open {
		c.unusedFor++
		if c.noteUse(); c.stalled() && short {
			c.socket.Close()
		}
	}
	cs.forgetEnded()
}

type listener struct {
	net.Listener
	guard     *Guard
	stopSweep context.CancelFunc
}

// Listen returns the listener that the guarded server must serve. It must give TCP connections.
func (g *Guard) Listen(tcp net.Listener) net.Listener {
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for sweeps := time.Tick(sweepEvery); ; {
			select {
			case <-sweeps:
				g.connections.sweep(g.messages.Used() > g.messages.size/2 || g.reads.Used() > g.reads.size/2)
			case <-ctx.Done():
				return
			}
		}
	}()
	return listener{tcp, g, stop}
}

func (l listener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if g := l.guard; err == nil {
		g.connections.add(&connection{
			socket: socket, messages: Account{pool: g.messages}, reads: Account{pool: g.reads},
			streams: Account{pool: g.streams}, probes: Account{pool: g.probes},
		})
	}
	return socket, err
}

func (l listener) Close() error {
	l.stopSweep()
	return l.Listener.Close()
}

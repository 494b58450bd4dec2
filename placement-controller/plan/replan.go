package plan

import (
	"fmt"
	"slices"
	"time"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Cause is why a node should be given its advised scheme now.
type Cause int

// The causes.
const (
	NotDue Cause = iota
	// FirstScheme is for a node that has none on record, or is ahead of a restored etcd.
	FirstScheme
	PolicyChanged
	DevicesChanged
	// LocalRule follows the node's own rule where the cost model cannot judge, or the data has outgrown a tier.
	LocalRule
	GainRepays
)

const (
	// A smaller predicted gain is no reason to move anything.
	leastGain = 0.03
	// Predictions that differ by less than this are even.
	evenGain = 0.005
	// A gain must last this long. Each return to the levels that a node has just left doubles that.
	leastPatience = 10 * time.Second
	mostDoublings = 8
)

// ledger is the account of a change that waits. The change is made once the time lost by not making it
// equals the time that its migration takes, which never costs more than twice what foresight would.
type ledger struct {
	// ahead is for how long under load the advised scheme has been clearly better, and lost what that has cost.
	ahead, lost time.Duration
	// settled is a later basis for which the node's scheme was found right as it is.
	settled *kaisov1.SchemeBasis

	// The node's latest scheme and the one before, and when it changed.
	current, previous *kaisov1.Scheme
	changedAt         time.Time
	returns           int
}

func (l ledger) patience() time.Duration { return leastPatience << l.returns }

// after returns the ledger for a node that has been given another scheme.
func (l ledger) after(scheme *kaisov1.Scheme, cause Cause, now time.Time) ledger {
	next := ledger{current: scheme, previous: l.current, changedAt: now}
	// A scheme that lasted several times the patience was a change of load, not a swing.
	if now.Sub(l.changedAt) < 8*l.patience() {
		if next.returns = l.returns; cause == GainRepays && SameLevels(scheme, l.previous) {
			next.returns = min(l.returns+1, mostDoublings)
		}
	}
	return next
}

// SameLevels tells whether two schemes give each level the same tier.
func SameLevels(a, b *kaisov1.Scheme) bool {
	return slices.EqualFunc(a.GetLevels(), b.GetLevels(), func(a, b *kaisov1.LevelScheme) bool { return a.Tier == b.Tier })
}

func lacksScheme(node Node) bool {
	return node.Scheme == nil || node.Scheme.Version < node.versionInForce()
}

// weigh decides whether the advised scheme is due.
func (a *Advice) weigh(node Node, prior *Advice, elapsed time.Duration) {
	if a.ledger = prior.ledger; a.ledger.current.GetVersion() != a.version {
		a.ledger = prior.ledger.after(node.Scheme, prior.Due, a.at)
	}
	ahead, lost := a.ledger.ahead, a.ledger.lost
	a.ledger.ahead, a.ledger.lost = 0, 0
	if lacksScheme(node) {
		a.Due = FirstScheme
		return
	}
	if SamePlacement(a.Scheme, node.Scheme) {
		a.ledger.settled = a.Scheme.Basis
		return
	}
	change := a.changeFrom(node.Scheme)
	a.Outgrown = change.outgrown
	planned := a.ledger.settled
	if planned == nil {
		planned = node.Scheme.Basis
	}
	switch wanted := a.Scheme.Basis; {
	case planned.GetDevices() != wanted.Devices:
		a.Due = DevicesChanged
	case planned.GetPolicies() != wanted.Policies:
		a.Due = PolicyChanged
	case !wanted.Modelled && (change.outgrown && change.gain >= 0 || (change.outgrown || a.model == nil) && !planned.GetModelled()):
		a.Due = LocalRule
	case a.model == nil:
		a.Reasons = append(a.Reasons, "the scheme in force stays, since the cost model chose it under load")
	case !wanted.Modelled && change.gain > -evenGain && !planned.GetModelled():
		// The model can be wrong, and a node must not end up worse off than with no controller.
		change.gain = max(change.gain, leastGain)
		a.accrue(change, ahead, lost, elapsed)
	case change.gain < leastGain:
		a.Reasons = append(a.Reasons, fmt.Sprintf("the scheme in force stays, since the predicted gain over it is under %.0f%%", 100*leastGain))
	default:
		a.accrue(change, ahead, lost, elapsed)
	}
}

// accrue counts the time since the last advice, if that too saw a gain.
func (a *Advice) accrue(change change, ahead, lost, elapsed time.Duration) {
	a.ledger.ahead, a.ledger.lost = max(ahead, 1), lost
	if ahead > 0 && a.history.Busy {
		a.ledger.ahead += elapsed
		a.ledger.lost += time.Duration(float64(elapsed) * min(a.model.Callers, 1) * change.gain / (1 + change.gain))
	}
	text := fmt.Sprintf("the predicted gain over the scheme in force is %.0f%%, and the change moves %s", 100*change.gain, size.Bytes(change.bytes))
	switch {
	case a.ledger.ahead < a.ledger.patience():
		text += fmt.Sprintf(": it waits until the gain has lasted %s under load", a.ledger.patience())
	case a.ledger.lost.Seconds() < change.seconds:
		text += fmt.Sprintf(": it waits, since the gain so far would repay only %.0f%% of that", 100*a.ledger.lost.Seconds()/change.seconds)
	default:
		a.Due = GainRepays
	}
	a.Reasons = append(a.Reasons, text)
}

// change is what the model predicts of a move to the advised scheme. It is zero with no model.
type change struct {
	gain, bytes, seconds float64
	// outgrown means that the old scheme's files spill, and far fewer of the new one's would.
	outgrown bool
}

func (a *Advice) changeFrom(scheme *kaisov1.Scheme) (c change) {
	if a.model == nil {
		return c
	}
	from, to := a.layoutOf(scheme), a.layoutOf(a.Scheme)
	c.gain = a.model.Score(to)/a.model.Score(from) - 1
	c.bytes, c.seconds = a.model.Migration(from, to)
	c.outgrown = a.model.PlaceTables(from).SpilledBytes > 2*a.model.PlaceTables(to).SpilledBytes
	return c
}

// Waits tells whether a better scheme is yet to earn its migration.
func (a Advice) Waits() bool { return a.Due == NotDue && a.ledger.ahead > 0 }

package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func between(start, end, prefix string) *kaisov1.KeyRange {
	return &kaisov1.KeyRange{Start: []byte(start), End: []byte(end), Prefix: []byte(prefix)}
}

func (r *rig) fillSplit() {
	for _, key := range []string{"a", "g", "h", "ha", "hb", "o", "p", "z", "\xff\xff"} {
		r.put("split", key, "0123456789", nil)
	}
}

func TestScanCrossesShardsInBothDirections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillSplit()
	for want, span := range map[string]*kaisov1.KeyRange{
		"a g h ha hb o p z \xff\xff": nil,
		"h ha hb o":                  between("h", "p", ""),
		"g h ha hb o p":              between("b", "q", ""),
		"ha hb":                      between("ha", "z", "h"),
		"\xff\xff":                   between("", "", "\xff"),
		"":                           between("z", "a", ""),
	} {
		backward := strings.Fields(want)
		slices.Reverse(backward)
		for _, limit := range []uint32{0, 1, 2} {
			r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "split", Range: span, Limit: limit}), want)
			r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "split", Range: span, Limit: limit, Reverse: true}), strings.Join(backward, " "))
		}
	}
}

func TestPageEndsWithTheEntryThatReachesItsSize(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillSplit()
	request := &kaisov1.ScanRequest{Keyspace: "split", Range: between("h", "", ""), PageBytes: 12}
	page := must(r.Scan(r.ctx, request))
	r.equal([]any{len(page.Entries), string(page.Entries[1].Value), string(page.Resume.RoutingKey)}, "[2 0123456789 ha\x00]")
	request.KeysOnly = true
	page = must(r.Scan(r.ctx, request))
	r.equal([]any{len(page.Entries), len(page.Entries[1].Value), string(page.Resume.RoutingKey)}, "[4 0 p]")
}

func TestResumeTokensSurviveRestartsAndAreChecked(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillSplit()
	token := must(r.Scan(r.ctx, &kaisov1.ScanRequest{Keyspace: "split", Limit: 1})).Resume.Token
	r.restart()
	r.equal(r.keys(&kaisov1.ScanRequest{Keyspace: "split", ResumeToken: token}), "g h ha hb o p z \xff\xff")

	wrong := []*kaisov1.ScanRequest{
		{Keyspace: "default", ResumeToken: token},
		{Keyspace: "split", ResumeToken: token, Reverse: true},
		{Keyspace: "split", ResumeToken: token, Range: between("a", "", "")},
	}
	for i := range token {
		damaged := slices.Clone(token)
		damaged[i]++
		wrong = append(wrong, &kaisov1.ScanRequest{Keyspace: "split", ResumeToken: damaged},
			&kaisov1.ScanRequest{Keyspace: "split", ResumeToken: token[:max(i, 1)]})
	}
	for _, request := range wrong {
		r.contains(r.refused("INVALID_REQUEST", errorOf(r.Scan(r.ctx, request))).Message, "resume token")
	}
	r.refused("INVALID_REQUEST", errorOf(r.DeleteRange(r.ctx,
		&kaisov1.DeleteRangeRequest{Keyspace: "split", AllKeys: true, ResumeToken: token})))
}

func TestAPageOfExpiredKeysIsBoundedButNotTiny(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for batch := range 3 {
		var writes []*kaisov1.Write
		for i := range 5000 {
			writes = append(writes, putStep(fmt.Sprintf("g/%d-%d", batch, i), nil))
			writes[i].GetPut().Expiry = ttl(time.Second)
		}
		r.ok(errorOf(r.batch(writes...)))
	}
	r.put("", "live", "", nil)
	r.advance(time.Second)
	entries, pages := r.scanAll(&kaisov1.ScanRequest{Limit: 1, PageBytes: 1})
	r.equal([]int{len(entries), pages}, "[1 2]")
}

func TestDeleteRangeTakesOneShardAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.fillSplit()
	request := &kaisov1.DeleteRangeRequest{Keyspace: "split", Range: between("b", "z", "")}
	for _, want := range []string{"h: a h ha hb o p z \xff\xff", "p: a p z \xff\xff", ": a z \xff\xff"} {
		resume := must(r.DeleteRange(r.ctx, request)).Resume
		r.equal(string(resume.GetRoutingKey())+": "+r.keys(&kaisov1.ScanRequest{Keyspace: "split"}), want)
		request.ResumeToken = resume.GetToken()
	}

	r.put("", "k", "", nil)
	r.ok(errorOf(r.DeleteRange(r.ctx, &kaisov1.DeleteRangeRequest{Range: between("z", "a", "")})))
	r.equal(r.value("k"), "")
	r.ok(errorOf(r.DeleteRange(r.ctx, &kaisov1.DeleteRangeRequest{AllKeys: true})))
	r.equal(r.value("k"), absent)
}

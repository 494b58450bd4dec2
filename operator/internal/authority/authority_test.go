package authority

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"kaiso.dev/kaiso/internal/certs"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestACertificateIsKeptUntilItMustBeRenewed(t *testing.T) {
	const day = 24 * time.Hour
	cas, next, now := must(NewCAs()), must(NewCAs()), time.Now()
	holder := Holder{"agent", certs.Node, []string{"a.example", "10.0.0.1"}}
	first := must(Renew(cas, nil, holder, now))

	appended := maps.Clone(cas)
	appended["ca.crt"] = slices.Concat(cas["ca.crt"], next["ca.crt"])
	switched := maps.Clone(appended)
	switched["ca.key"] = next["ca.key"]
	for name, test := range map[string]struct {
		cas, present Data
		hosts        []string
		age          time.Duration
		kept         bool
	}{
		"young":            {cas, first, holder.Hosts, 59 * day, true},
		"old":              {cas, first, holder.Hosts, 61 * day, false},
		"other hosts":      {cas, first, holder.Hosts[:1], 0, false},
		"no key":           {cas, Data{"tls.crt": first["tls.crt"]}, holder.Hosts, 0, false},
		"a CA is added":    {appended, first, holder.Hosts, 0, true},
		"and now it signs": {switched, first, holder.Hosts, 0, false},
	} {
		got := must(Renew(test.cas, test.present, Holder{holder.Component, holder.Role, test.hosts}, now.Add(test.age)))
		if bytes.Equal(got["tls.crt"], first["tls.crt"]) != test.kept || !bytes.Equal(got["ca.crt"], test.cas["ca.crt"]) {
			t.Errorf("%s: want kept = %t, with every CA", name, test.kept)
		}
	}
}

func TestABadCAIsRefusedByKey(t *testing.T) {
	cas := must(NewCAs())
	cas["client-ca.key"] = cas["ca.key"]
	if _, err := Renew(cas, nil, Holder{"admin", certs.Admin, nil}, time.Now()); err == nil || !strings.Contains(err.Error(), "client-ca.key does not match") {
		t.Error(err)
	}
}

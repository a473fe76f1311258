package pathsecret

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestASecretGoesInAndComesOut(t *testing.T) {
	var issuer Issuer
	issuer.Renew()
	for _, path := range []string{"/check", "/validate/0a1b/fail", "/mutate/once/only/a"} {
		secret := issuer.Insert(path)
		if !Has(secret) || Has(path) || Strip(secret) != path || Strip(path) != path || issuer.Insert(secret) != secret {
			t.Errorf("%s became %s", path, secret)
		}
	}
}

func TestOnlyARegisteredSecretCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			issuer     Issuer
			registered atomic.Pointer[[]string]
			reads      atomic.Int32
		)
		register := func() string {
			issuer.Renew()
			path := issuer.Insert("/validate/a/fail")
			registered.Store(&[]string{path, issuer.Insert("/check")})
			return path
		}
		first := register()
		v := NewVerifier(func(context.Context) ([]string, error) {
			reads.Add(1)
			return *registered.Load(), nil
		}, slog.New(slog.DiscardHandler))
		go v.Run(t.Context())
		expect := func(path string, want bool) {
			t.Helper()
			if v.Knows(t.Context(), path) != want {
				t.Errorf("%s: known is %t", path, !want)
			}
		}
		expect(first, true)
		expect(issuer.Insert("/validate/of-a-later-plan/fail"), true)
		for _, path := range []string{"/validate", "/check", "/", Strip(first), strings.Replace(issuer.Insert("/check"), "/check", "/validate", 1)} {
			expect(path, false)
		}

		time.Sleep(Lifetime)
		second := register()
		expect(second, true)
		expect(first, true)
		time.Sleep(grace + time.Second)
		expect(first, false)
		expect(second, true)

		before := reads.Load()
		var guesses sync.WaitGroup
		for range 100 {
			guesses.Go(func() { expect("/validate/key-guess", false) })
		}
		guesses.Wait()
		if caused := reads.Load() - before; caused > 2 {
			t.Errorf("100 guesses caused %d reads", caused)
		}
	})
}

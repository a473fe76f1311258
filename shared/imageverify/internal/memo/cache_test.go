package memo

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLifetimes(t *testing.T) {
	for lifetime, failure := range map[time.Duration]error{time.Hour: nil, Briefly: errors.New("down")} {
		synctest.Test(t, func(t *testing.T) {
			cache, loads := New[int](1<<20), 0
			for _, step := range []struct {
				wait  time.Duration
				loads int
			}{{0, 1}, {lifetime - 1, 1}, {1, 2}} {
				time.Sleep(step.wait)
				_, err := cache.Get(t.Context(), Key{}, nil, func(context.Context) (Loaded[int], error) {
					loads++
					return Loaded[int]{Lifetime: time.Hour}, failure
				})
				if !errors.Is(err, failure) || loads != step.loads {
					t.Errorf("%+v: %d loads, and %v", step, loads, err)
				}
			}
		})
	}
}

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	cache, loaded := New[int](3*(entryBytes+100)), ""
	for name := range strings.FieldsSeq("a b c a d huge huge a c d b") {
		_, _ = cache.Get(t.Context(), KeyOf(name), nil, func(context.Context) (Loaded[int], error) {
			loaded += name + " "
			return Loaded[int]{Bytes: 100 + 1000*int64(len(name)-1), Lifetime: time.Hour}, nil
		})
	}
	if loaded != "a b c d huge huge b " {
		t.Errorf("loaded %s", loaded)
	}
}

func TestStuckLoadsHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := New[int](1 << 20)
		for i := range maxDetached + 10 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, err := cache.Get(ctx, KeyOf(strconv.Itoa(i)), nil, func(ctx context.Context) (Loaded[int], error) {
				<-ctx.Done()
				return Loaded[int]{}, ctx.Err()
			})
			cancel()
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
		}
		start := time.Now()
		value, err := cache.Get(t.Context(), KeyOf(strconv.Itoa(maxDetached)), nil, func(context.Context) (Loaded[int], error) { return Loaded[int]{Value: 7}, nil })
		loads := func() int {
			synctest.Wait()
			cache.mu.Lock()
			defer cache.mu.Unlock()
			return len(cache.loading)
		}
		if value != 7 || time.Since(start) > 0 || loads() != maxDetached {
			t.Errorf("got %d and %v after %s, with %d loads", value, err, time.Since(start), loads())
		}
		time.Sleep(LoadTimeout)
		if loads() > 0 {
			t.Errorf("%d loads never end", loads())
		}
	})
}

func TestAPanicIsAnError(t *testing.T) {
	_, err := New[int](1<<20).Get(t.Context(), Key{}, nil, func(context.Context) (Loaded[int], error) { panic("defect") })
	if err == nil || err.Error() != "internal error: defect" {
		t.Errorf("got %v", err)
	}
}

func TestPartsDoNotRunTogether(t *testing.T) {
	if KeyOf("ab", "c") == KeyOf("a", "bc") || Parts(nil).Map(map[string]string{"a": "b"}).Map(nil).Key() == Parts(nil).Map(nil).Map(map[string]string{"a": "b"}).Key() {
		t.Error("different parts have one key")
	}
}

package briefcache

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestUseDoesNotMakeAValueLastLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New[string, int](time.Minute, 1<<20)
		c.Add("a", 1, 0)
		time.Sleep(time.Minute - 1)
		c.Add("a", 2, 0)
		if got, _ := c.Get("a"); got != 1 {
			t.Errorf("just before its end the value is %d", got)
		}
		time.Sleep(time.Nanosecond)
		if _, found := c.Get("a"); found {
			t.Error("the value has outlived its time")
		}
		c.Add("a", 3, 0)
		if got, _ := c.Get("a"); got != 3 {
			t.Errorf("the next value is %d", got)
		}
	})
}

func TestTheOldestValuesMakeRoom(t *testing.T) {
	const size, fit = 1024, 32
	c := New[int, int](time.Hour, fit*size)
	for i := range fit + 1 {
		c.Add(i, i, size-entryBytes)
	}
	c.Add(-1, 0, fit*size/16+1)
	for key, want := range map[int]bool{-1: false, 0: false, 1: true, fit: true} {
		if _, found := c.Get(key); found != want {
			t.Errorf("%d is found: %t", key, found)
		}
	}
}

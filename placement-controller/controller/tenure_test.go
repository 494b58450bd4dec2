package controller

import (
	"testing"
	"time"
)

func TestClockStepBeginsANewTenure(t *testing.T) {
	began := time.Now().Add(-2 * time.Hour)
	for step, kept := range map[time.Duration]bool{0: true, time.Second: true, 24 * time.Hour: false, -time.Hour: false} {
		led := tenure{began: began, beganByWall: began.Round(0).Add(-step)}
		if _, got := led.read(); got.Equal(began) != kept {
			t.Errorf("after a step of %s, the tenure of %s began at %s", step, began, got)
		}
	}
}

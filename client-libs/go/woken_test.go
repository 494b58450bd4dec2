package kaiso

import (
	"testing"
	"testing/synctest"
)

func TestTheSenderAwaitsOnlyTheCallersWokenBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &woken{caughtUp: make(chan struct{}, 1)}
		wake := func() { w.wake(&call{done: make(chan *Error, 1)}, nil) }
		w.await()
		wake()
		wake()
		signal(w.caughtUp) // As an earlier wait may leave it.
		sent := make(chan struct{}, 1)
		go func() {
			w.await()
			signal(sent)
		}()
		for resumed := range 3 {
			synctest.Wait()
			if done := len(sent) > 0; done != (resumed == 2) {
				t.Fatalf("with %d of 2 resumed, the wait has ended: %v", resumed, done)
			}
			wake()
			w.resume()
		}
	})
}

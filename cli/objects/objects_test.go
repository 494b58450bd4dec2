package objects

import (
	"strings"
	"testing"
	"time"
)

func TestAMistypedPlaceIsRefusedWithoutItsSecret(t *testing.T) {
	for _, location := range []string{
		"s3://key:hunter2@backups/prod", "s3://key:hunter2/more@backups", "https://key:hunter2@store/backups", "s3:/backups", "S3:backups",
	} {
		if _, err := Open(location, time.Minute); err == nil || !strings.Contains(err.Error(), "s3://BUCKET/PREFIX") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gave %v", location, err)
		}
	}
}

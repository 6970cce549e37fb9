package durable

import (
	"testing"

	"github.com/actord/actord/internal/checkpoint"
)

func TestTimeIsRestoredNoFurtherThanTheSlowestReplicaIfMessagesWait(t *testing.T) {
	for waiting, want := range map[int64]int64{0: 90, 1: 20} {
		stages, err := mergeStages([]SavedStage{
			{Stage: checkpoint.Stage{Name: "count", Watermark: 50}, Slowest: 20},
			{Stage: checkpoint.Stage{Name: "count" + waitingSuffix, Tables: []checkpoint.Table{{Records: waiting}}}, Index: 1},
			{Stage: checkpoint.Stage{Name: "count", Watermark: 90}, Slowest: 70},
			{Stage: checkpoint.Stage{Name: "count" + waitingSuffix, Tables: []checkpoint.Table{{}}}, Index: 1},
		})
		if err != nil || len(stages) != 2 || stages[0].Watermark != want {
			t.Errorf("with %d waiting, the time should be %d: %+v", waiting, want, stages)
		}
	}
}

func TestAWatermarkThatIsTakenBackIsWorthACheckpoint(t *testing.T) {
	at := func(watermark int64) *checkpoint.Manifest {
		return &checkpoint.Manifest{Stages: []checkpoint.Stage{{Name: "prices.rows", Watermark: watermark}}}
	}
	for watermark, want := range map[int64]bool{10: false, 20: true, 30: true} {
		if got := isAlike(at(watermark), at(20)); got != want {
			t.Errorf("from 20 to %d, isAlike says %v", watermark, got)
		}
	}
}

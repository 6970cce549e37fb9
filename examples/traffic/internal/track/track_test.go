package track

import (
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"encoding/xml"
	"flag"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actord/actord/examples/traffic/internal/gps"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// northward returns a fix each second, these many metres after the last.
func northward(steps ...float64) []gps.Fix {
	fixes := []gps.Fix{{Vehicle: "<a>", Time: time.Unix(0, 0), Lat: 37, Lon: -122, Speed: 36}}
	for i, metres := range steps {
		next := fixes[i]
		next.Seq, next.Time, next.Lat = next.Seq+1, next.Time.Add(time.Second), next.Lat+metres/gps.MetresPerDegree
		fixes = append(fixes, next)
	}
	return fixes
}

func TestSimplifyKeepsAStopAndDropsSteadyMotion(t *testing.T) {
	kept := Simplify(northward(20, 20, 20, 0, 0, 0), 5)
	if len(kept) != 3 || kept[1].Seq != 3 {
		t.Errorf("kept %v", kept)
	}
}

func TestSimplifyStaysWithinItsTolerance(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fixes := northward(rapid.SliceOf(rapid.Float64Range(-20, 20)).Draw(t, "steps")...)
		kept := Simplify(fixes, 5)
		if kept[0] != fixes[0] || kept[len(kept)-1] != fixes[len(fixes)-1] {
			t.Fatal("an end was dropped")
		}
		for i, to := range kept[1:] {
			for _, fix := range fixes[kept[i].Seq:to.Seq] {
				if e := interpolationError(kept[i], to, fix); e > 5 {
					t.Fatalf("fix %d is off by %v m", fix.Seq, e)
				}
			}
		}
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestAnArchivedTrackCanBeRead(t *testing.T) {
	key, fixes := Key{1}, northward(10, 30)
	sealed := must(Encrypt(key, must(Compress(fixes))))

	gcm := must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key[:]))))
	var file gpx
	if err := xml.NewDecoder(must(gzip.NewReader(bytes.NewReader(must(gcm.Open(nil, nil, sealed, nil)))))).Decode(&file); err != nil {
		t.Fatal(err)
	}
	if file.Name != "<a>" || len(file.Points) != 3 || file.Points[2] != (gpxPoint{fixes[2].Lat, -122, fixes[2].Time.UTC(), 10}) {
		t.Errorf("read %+v", file)
	}
}

// Package track prepares a vehicle's trajectory for the archive: it simplifies,
// compresses and encrypts it.
package track

import (
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/xml"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/actord/actord/examples/traffic/internal/gps"
)

// Simplify drops the fixes whose positions can be interpolated from the rest
// to within tolerance metres. This is Douglas-Peucker with distances taken at
// equal times, so that a stop on a straight road is kept.
func Simplify(fixes []gps.Fix, tolerance float64) []gps.Fix {
	if len(fixes) <= 2 {
		return fixes
	}
	return simplify([]gps.Fix{fixes[0]}, fixes, tolerance)
}

// simplify appends what it keeps of span, but for the first fix.
func simplify(kept, span []gps.Fix, tolerance float64) []gps.Fix {
	last := len(span) - 1
	worst, worstError := 0, tolerance
	for i := 1; i < last; i++ {
		if e := interpolationError(span[0], span[last], span[i]); e > worstError {
			worst, worstError = i, e
		}
	}
	if worst == 0 {
		return append(kept, span[last])
	}
	return simplify(simplify(kept, span[:worst+1], tolerance), span[worst:], tolerance)
}

// interpolationError returns the metres between a fix and where steady motion
// from one fix to another would have put it.
func interpolationError(from, to, fix gps.Fix) float64 {
	part := 0.0
	if whole := to.Time.Sub(from.Time); whole != 0 {
		part = float64(fix.Time.Sub(from.Time)) / float64(whole)
	}
	return math.Hypot(fix.Offset(gps.Fix{Lat: from.Lat + part*(to.Lat-from.Lat), Lon: from.Lon + part*(to.Lon-from.Lon)}))
}

type gpx struct {
	XMLName xml.Name   `xml:"http://www.topografix.com/GPX/1/0 gpx"`
	Version string     `xml:"version,attr"`
	Creator string     `xml:"creator,attr"`
	Name    string     `xml:"trk>name"`
	Points  []gpxPoint `xml:"trk>trkseg>trkpt"`
}

type gpxPoint struct {
	Lat   float64   `xml:"lat,attr"`
	Lon   float64   `xml:"lon,attr"`
	Time  time.Time `xml:"time"`
	Speed float64   `xml:"speed"` // m/s
}

// A gzip writer holds about a megabyte, which is worth reusing.
var zippers = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestCompression) // fails only on a bad level
	return w
}}

// Compress returns one vehicle's fixes as a gzipped GPX file.
func Compress(fixes []gps.Fix) ([]byte, error) {
	file := gpx{Version: "1.0", Creator: "actord traffic", Points: make([]gpxPoint, len(fixes))}
	for i, fix := range fixes {
		file.Name = fix.Vehicle
		file.Points[i] = gpxPoint{fix.Lat, fix.Lon, fix.Time.UTC(), fix.Speed / float64(gps.MetresPerSecond)}
	}
	var out bytes.Buffer
	zipper := zippers.Get().(*gzip.Writer)
	defer zippers.Put(zipper)
	zipper.Reset(&out)
	err := errors.Join(xml.NewEncoder(zipper).Encode(file), zipper.Close())
	return out.Bytes(), err
}

// Key is an AES-256 key.
type Key [32]byte

// Encrypt seals data with AES-GCM. The result starts with its nonce, which follows
// from the key and the data, so that a track is sealed the same way each time.
func Encrypt(key Key, data []byte) ([]byte, error) {
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	nonce, err := hkdf.Key(sha256.New, key[:], data, "nonce", gcm.NonceSize())
	if err != nil {
		return nil, err
	}
	return gcm.Seal(nonce, nonce, data, nil), nil
}

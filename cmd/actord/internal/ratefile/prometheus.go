package ratefile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxJSONBytes = 64 << 20

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?\{\s*"`)

func isJSON(start []byte) bool { return jsonStart.Match(start) }

// An answer is that to Prometheus's range query, or any part of it down to one series.
type answer struct {
	Error  string
	Data   *answer
	Result []answer
	Metric map[string]string
	Values [][2]json.RawMessage
}

// readPrometheus numbers the samples, in place of lines.
func readPrometheus(src io.Reader, _ Options, _ noter) (rows []row, err error) {
	text, err := io.ReadAll(io.LimitReader(src, maxJSONBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxJSONBytes || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > MaxRows+MaxRows/10 {
		return nil, fmt.Errorf("the limit for JSON is %d MiB, and %d samples; query a longer step", maxJSONBytes>>20, MaxRows)
	}
	var whole answer
	if bytes.TrimSpace(text)[0] == '[' {
		err = json.Unmarshal(text, &whole.Result)
	} else {
		err = json.Unmarshal(text, &whole)
	}
	if err != nil {
		return nil, fmt.Errorf("this JSON is not the answer to a range query of Prometheus: %w", err)
	} else if whole.Error != "" {
		return nil, fmt.Errorf("the query failed: %.200q", whole.Error)
	}
	for _, series := range append(cmp.Or(whole.Data, &whole).Result, whole) {
		name := series.name()
		for _, sample := range series.Values {
			seconds, timeErr := strconv.ParseFloat(string(sample[0]), 64)
			rate, rateErr := strconv.ParseFloat(strings.Trim(string(sample[1]), `"`), 64)
			if timeErr != nil || rateErr != nil || seconds < 0 || seconds > 1e10 || rate < 0 || rate > MaxRate {
				return nil, fmt.Errorf("sample %d, %.40q, is not Unix seconds and a rate from 0 to %g", len(rows)+1, sample, MaxRate)
			} else if !math.IsNaN(rate) {
				rows = append(rows, row{line: len(rows) + 1, at: time.UnixMilli(int64(math.Round(seconds * 1000))).UTC(), rate: rate, series: name})
			}
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("this JSON has no series of values; give the answer of Prometheus's /api/v1/query_range")
	}
	return rows, nil
}

func (a answer) name() string {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(a.Metric)) {
		labels = append(labels, key+"="+a.Metric[key])
	}
	return strings.Join(labels, ",")
}

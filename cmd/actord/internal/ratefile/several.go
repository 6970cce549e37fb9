package ratefile

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// oneSeries returns, in order, the series that was asked for, or the file's own total, or the sum of all.
func oneSeries(rows []row, opts Options, notef noter) ([]row, error) {
	if opts.Series == "" && !overlap(rows) {
		return inOrder(rows, opts.Zone)
	}
	byName := map[string][]row{}
	for _, r := range rows {
		byName[r.series] = append(byName[r.series], r)
	}
	names := slices.Sorted(maps.Keys(byName))
	some := fmt.Sprintf("%.60q", names[:min(len(names), 5)])
	total := slices.IndexFunc(names, func(name string) bool {
		return slices.Contains([]string{"total", "aggregated", "all"}, strings.ToLower(name))
	})
	switch {
	case byName[opts.Series] != nil && opts.Series != "":
		return inOrder(byName[opts.Series], opts.Zone)
	case opts.Series != "":
		if names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, opts.Series) }); len(names) != 1 {
			return nil, fmt.Errorf("--series %.60q is in the names of %d series, and must be in one; the file has such as %s", opts.Series, len(names), some)
		}
		return inOrder(byName[names[0]], opts.Zone)
	case total >= 0:
		notef("of %d series, %q is taken as their total; --series NAME picks another", len(names), names[total])
		return inOrder(byName[names[total]], opts.Zone)
	}
	notef("%d series are summed, such as %s; --series NAME picks one", len(names), some)
	rows = rows[:0]
	for _, name := range names {
		ordered, err := inOrder(byName[name], opts.Zone)
		if err != nil {
			return nil, err
		}
		rows = append(rows, ordered...)
	}
	return summed(rows, len(names), notef), nil
}

// overlap reports whether two series have a time in common. If none do, their names may be mere remarks.
func overlap(rows []row) bool {
	if !slices.ContainsFunc(rows, func(r row) bool { return r.series != rows[0].series }) {
		return false
	}
	seen := map[int64]string{}
	for _, r := range rows {
		if name, ok := seen[r.at.UnixMicro()]; ok && name != r.series {
			return true
		}
		seen[r.at.UnixMicro()] = r.series
	}
	return false
}

func summed(rows []row, series int, notef noter) (sums []row) {
	slices.SortStableFunc(rows, func(a, b row) int { return a.at.Compare(b.at) })
	for _, r := range rows {
		if last := len(sums) - 1; last >= 0 && sums[last].at.Equal(r.at) {
			sums[last].rate += r.rate
		} else {
			sums = append(sums, r)
		}
	}
	if lacking := series*len(sums) - len(rows); lacking > 0 {
		notef("a series counts as 0 where only others have a rate, which is %d times", lacking)
	}
	return sums
}

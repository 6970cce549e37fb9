package file

import (
	"slices"
	"testing"
)

func TestANameSaysWhichLogItsFileBelongsTo(t *testing.T) {
	isRead := func(name string) bool { return slices.Contains([]string{"app.log", "0.log", "syslog", "feed"}, name) }
	for name, want := range map[string]struct {
		log  string
		role role
	}{
		"app.log":                            {"app.log", current},
		"app.log.1":                          {"app.log", rotation},
		"app.log.12.gz":                      {"app.log", rotation},
		"app.log-20270101.gz":                {"app.log", rotation},
		"app.log.2027-01-01.3":               {"app.log", rotation},
		"0.log.20270101-030000":              {"0.log", rotation},
		"0.log.20270101-030000.tmp":          {"0.log", relative},
		"syslog.2.gz":                        {"syslog", rotation},
		"unread.log.1":                       {"unread.log", rotation},
		"app.1.log":                          {"app.log", infixed},
		"app-2027-01-01T03-00-00.000.log.gz": {"app.log", infixed},
		"app.log.tmp":                        {"app.log", relative},
		"app.log.gz":                         {"app.log", relative},
		"app.log.md5":                        {"app.log", relative},
		"app-2.log":                          {"app-2.log", current},
		"feed-2":                             {"feed-2", current},
		"part.1":                             {"part.1", current},
		"events-20270101.log":                {"events-20270101.log", current},
		"10.0.0.1":                           {"10.0.0.1", current},
		".gz":                                {".gz", current},
	} {
		if log, role := logOf(name, isRead, isRead); log != want.log || role != want.role {
			t.Errorf("%s is of %s in role %d, and should be of %s in role %d", name, log, role, want.log, want.role)
		}
	}
}

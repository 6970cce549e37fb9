package checkpoint

// RecordsIn counts the records of one table of a stage. It returns 0 if there is no such table.
func (m *Manifest) RecordsIn(stage, table string) (records int64) {
	for _, s := range m.Stages {
		for _, t := range s.Tables {
			if s.Name == stage && t.Name == table {
				records += t.Records
			}
		}
	}
	return records
}

package plan

// Touch changes nothing but, once sealed, the assignment's version. It goes with a record that no planner writes.
func Touch(c Cluster) (changes Changes) {
	changes.record(c)
	return changes
}

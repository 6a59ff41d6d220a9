package crddiff

// Line is a change, and at how many places it is made.
type Line struct {
	Change
	Count int
}

// leastRepeats is the number of places from which a change is one line.
const leastRepeats = 3

// Fold gives one line, at its first place, to a change that repeats within a version of a CRD.
func Fold(changes []Change) []Line {
	// withoutPlace returns what the repeats of a change have in common.
	withoutPlace := func(change Change) Change {
		change.Field = change.fieldName
		return change
	}
	repeats := map[Change]int{}
	for _, change := range changes {
		repeats[withoutPlace(change)]++
	}
	var lines []Line
	shown := map[Change]bool{}
	for _, change := range changes {
		common := withoutPlace(change)
		switch {
		case repeats[common] < leastRepeats:
			lines = append(lines, Line{Change: change, Count: 1})
		case !shown[common]:
			shown[common] = true
			lines = append(lines, Line{Change: change, Count: repeats[common]})
		}
	}
	return lines
}

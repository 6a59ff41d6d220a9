package nodes

import "fmt"

// Progress changes whenever a node does, for better or for worse, and while one that lags is applying its logs.
func (c Cluster) Progress() string {
	var marks []string
	for _, p := range c.Pods {
		if p.ToReplace || c.isLost(p) {
			// Such a node may crash and start all the time. What counts is how the others do without it.
			marks = append(marks, fmt.Sprint(p.ToReplace, c.Partitions(), c.statesOfOthers(p), c.dutyOf(p)))
			continue
		}
		marks = append(marks, fmt.Sprint(p.Outdated, c.Trouble(p)))
		if member := c.Member(p.Name); member != nil {
			marks = append(marks, fmt.Sprint(c.lagging(member)), c.drainStep(member).Step)
		}
	}
	return fmt.Sprint(marks)
}

func (c Cluster) statesOfOthers(p Pod) (states []string) {
	for _, other := range c.Pods {
		if member := c.Member(other.Name); member != nil && other.Name != p.Name && !c.isLost(other) {
			states = append(states, member.State)
		}
	}
	return states
}

// dutyOf names the step that a node's replacement is at, which says what the node still holds.
func (c Cluster) dutyOf(p Pod) string {
	if member := c.Member(p.Name); member != nil {
		return c.handOver(*member).Step
	}
	return ""
}

// Milestones say how far each thing has got that a cluster can wait for. Unlike Progress, they show no gain in a
// node that crashes and starts again.
type Milestones map[string]uint64

// Milestones returns those that the nodes are at now.
func (c Cluster) Milestones() Milestones {
	reached := Milestones{"partitions": uint64(c.Partitions().Available)} //nolint:gosec // It is a count.
	for _, p := range c.Pods {
		reached[fmt.Sprint(p.Name, " outdated ", p.Outdated)] = uint64(c.stageOf(p))
		member := c.Member(p.Name)
		if member == nil {
			continue
		}
		for _, replica := range c.lagging(member) {
			reached[fmt.Sprint(p.Name, " partition ", replica.Partition)] = replica.Applied
		}
		if member.Storage != readWrite || member.Worker != active {
			next := c.drainStep(member)
			reached[fmt.Sprint(p.Name, " drains ", next.Step, next.Logs)] = 1
		}
	}
	return reached
}

// Raise takes over each milestone that is further than before, and reports whether there was one.
func (m Milestones) Raise(reached Milestones) (isFurther bool) {
	for name, value := range reached {
		if value > m[name] {
			m[name], isFurther = value, true
		}
	}
	return isFurther
}

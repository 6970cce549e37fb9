package runtime

import "github.com/actord/actord/runtime/flow"

// Jobs returns the jobs that were deployed on this node and are in its report,
// in the order of their deployment.
func (n *Node) Jobs() []*Job {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.sortedJobs()
}

// Flow returns the flow that the job runs. Once the job has ended, the flow may
// be deployed again.
func (j *Job) Flow() *flow.Flow { return j.flow }

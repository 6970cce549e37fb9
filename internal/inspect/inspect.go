// Package inspect lets packages admin, daemon, etcd and s3 reach what package runtime does
// not export. Its types are embedded there under other names, which makes their
// methods reachable from here alone.
package inspect

import (
	"errors"

	"github.com/actord/actord/burst"
	"github.com/actord/actord/internal/stats"
)

// ErrShutDown refuses work for a node that is shutting down, or has.
var ErrShutDown = errors.New("the node has been shut down")

// Job is the hidden side of a runtime.Job.
type Job struct {
	figures  func() (stats.Job, bool)
	failure  func() error
	arrivals *stats.Arrivals
}

// NewJob takes what [Figures] and [Failure] are to call, and what [Arrivals] returns.
func NewJob(figures func() (stats.Job, bool), failure func() error, arrivals *stats.Arrivals) *Job {
	return &Job{figures, failure, arrivals}
}

func (j *Job) inspected() *Job { return j }

// Figures returns a job's figures so far, with their histograms. It is false once the job has ended.
func Figures(job interface{ inspected() *Job }) (stats.Job, bool) { return job.inspected().figures() }

// Arrivals returns those of a job's flow.
func Arrivals(job interface{ inspected() *Job }) *stats.Arrivals { return job.inspected().arrivals }

// Failure returns why a job failed: nil while it runs, and if it was drained or cancelled.
func Failure(job interface{ inspected() *Job }) error { return job.inspected().failure() }

// Option is the hidden side of a runtime.Option.
type Option struct {
	burst *burst.Config
	// plugged is what a package that runtime must not link has supplied, or the error in that.
	plugged any
}

func (o *Option) plug(supplied any) { o.plugged = supplied }

// Plug makes an option of a checkpoint.Bucket, an election.Dial, a cluster.Opener or an error.
func Plug(option interface{ plug(any) }, supplied any) { option.plug(supplied) }

// Plugged returns what Plug was given, or nil.
func Plugged(option interface{ inspected() Option }) any { return option.inspected().plugged }

// BurstOption returns that of an option that sets burst control.
func BurstOption(settings burst.Config) Option { return Option{burst: &settings} }

func (o Option) inspected() Option { return o }

// BurstControl returns the settings that options leave in force.
func BurstControl[O interface{ inspected() Option }](options []O) (settings burst.Config) {
	for _, option := range options {
		if set := option.inspected().burst; set != nil {
			settings = *set
		}
	}
	return settings
}

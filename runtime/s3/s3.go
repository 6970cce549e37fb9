// Package s3 keeps checkpoints in a bucket of Amazon S3, or of any server that speaks its protocol.
package s3

import (
	"fmt"

	"github.com/actord/actord/internal/checkpoint/bucket"
	"github.com/actord/actord/internal/inspect"
	"github.com/actord/actord/runtime"
)

// WithCheckpoints is [runtime.WithCheckpoints] for a bucket, which must exist. The URL is s3://BUCKET/PREFIX, and may have
// the parameters endpoint and region, as in "s3://state/shop?endpoint=http://10.0.0.9:9000". Their defaults are
// AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL, and AWS_REGION.
//
// Credentials are from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or else from AWS's file of them, or else
// from the role of the pod or the machine.
//
// A process that deploys a flow takes it over from any other that is using the same place. That rests on the server's
// letting only one writer create a file. [runtime.Node.Deploy] tries that, and refuses a server that fails, unless etcd elects the owner.
func WithCheckpoints(url string) (option runtime.Option) {
	if opened, err := bucket.Open(url); err != nil {
		inspect.Plug(&option, fmt.Errorf("s3.WithCheckpoints: %w", err))
	} else {
		inspect.Plug(&option, opened)
	}
	return option
}

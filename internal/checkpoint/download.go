package checkpoint

import (
	"context"
	"fmt"
	"io"
	"path"
	"time"
)

// A download reads a file from a bucket. If it breaks off, it asks for the file again, and passes over what it has had.
// That is sound because a file in a bucket is never replaced by other contents.
type download struct {
	folder  *sharedFolder
	name    string
	retrier retrier
	size    int64
	yielded int64

	// Of the present request. The body is nil after one has failed.
	body     io.ReadCloser
	received int64
	cancel   func()
	// silence ends a request that has yielded nothing for answerWithin.
	silence *time.Timer
}

func (f *sharedFolder) open(name string) (io.ReadCloser, int64, error) {
	d := &download{folder: f, name: path.Join(f.dir, name), retrier: f.retrier(false)}
	if err := d.request(); err != nil {
		return nil, 0, err
	}
	return d, d.size, nil
}

func (d *download) request() error {
	return d.folder.retrier(false).insist(0, func(context.Context) error {
		// The body is read after this returns, and so needs a context of its own.
		ctx, cancel := context.WithCancel(d.folder.ctx)
		silence := time.AfterFunc(answerWithin, cancel)
		defer silence.Stop()
		body, size, err := d.folder.bucket.Open(ctx, d.name)
		if err != nil {
			cancel()
			return err
		}
		d.body, d.size, d.received = body, size, 0
		d.cancel, d.silence = cancel, silence
		return nil
	})
}

func (d *download) Read(p []byte) (int, error) {
	for len(p) > 0 {
		if d.body == nil {
			if err := d.request(); err != nil {
				return 0, err
			}
		}
		n, err := d.receive(p)
		if n > 0 {
			d.retrier = d.folder.retrier(false)
			return n, nil // a body that has failed says so again
		}
		if err == io.EOF { //nolint:errorlint // only the bare one is the end
			return 0, io.EOF
		}
		if err == nil {
			continue
		}
		_ = d.Close()
		// The cause is only text, so that a broken connection is never taken for a file that is cut short.
		err = fmt.Errorf("%v %w: %s", d.folder.bucket, ErrAway, err.Error())
		d.folder.note(err)
		if err := d.retrier.pause(err); err != nil {
			return 0, err
		}
	}
	return 0, nil
}

// receive reads the body once, and returns how many bytes in p are new.
func (d *download) receive(p []byte) (int, error) {
	d.silence.Reset(answerWithin)
	defer d.silence.Stop()
	repeated := d.yielded - d.received
	if repeated > 0 {
		p = p[:min(int64(len(p)), repeated)]
	}
	n, err := d.body.Read(p)
	d.received += int64(n)
	if repeated > 0 {
		return 0, err
	}
	d.yielded = d.received
	return n, err
}

func (d *download) Close() error {
	if d.body == nil {
		return nil
	}
	defer d.cancel()
	body := d.body
	d.body = nil
	return body.Close()
}

package fake

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/actord/actord/internal/checkpoint"
)

// Bucket is files in memory. The zero one is empty. It is safe for concurrent use.
type Bucket struct {
	// IgnoresConditions has Create replace a file, as some servers do. Set it before the bucket is used.
	IgnoresConditions bool

	mu    sync.Mutex
	files map[string][]byte
	read  map[*Line]int
}

// Over is for inspect.Plug.
func (b *Bucket) Over(line *Line) checkpoint.Bucket { return bucketClient{b, line} }

// Names returns those of its files.
func (b *Bucket) Names() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Sorted(maps.Keys(b.files))
}

// BytesRead returns how many have gone over a line.
func (b *Bucket) BytesRead(line *Line) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.read[line]
}

type bucketClient struct {
	*Bucket
	line *Line
}

func (bucketClient) String() string { return "the bucket in memory" }

func (bucketClient) Claim(context.Context, string, bool) (func(), error) { return func() {}, nil }

func transfer[T any](ctx context.Context, c bucketClient, do func() (T, error)) (T, error) {
	result, err := fetch(ctx, c.line, func() (T, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.files == nil {
			c.files, c.read = map[string][]byte{}, map[*Line]int{}
		}
		return do()
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%v %w: %s", c, checkpoint.ErrAway, err.Error())
	}
	return result, err
}

func (c bucketClient) List(ctx context.Context, dir string) ([]string, error) {
	return transfer(ctx, c, func() (names []string, _ error) {
		for name := range c.files {
			if path.Dir(name) == dir {
				names = append(names, path.Base(name))
			}
		}
		return names, nil
	})
}

func (c bucketClient) Open(ctx context.Context, name string) (io.ReadCloser, int64, error) {
	data, err := transfer(ctx, c, func() ([]byte, error) {
		if c.files[name] == nil {
			return nil, fs.ErrNotExist
		}
		c.read[c.line] += len(c.files[name])
		return c.files[name], nil
	})
	return io.NopCloser(bytes.NewReader(data)), int64(len(data)), err
}

func (c bucketClient) Put(ctx context.Context, name string, data []byte) error {
	return c.store(ctx, name, data, true)
}

func (c bucketClient) Create(ctx context.Context, name string, data []byte) error {
	return c.store(ctx, name, data, c.IgnoresConditions)
}

func (c bucketClient) store(ctx context.Context, name string, data []byte, replaces bool) error {
	data = slices.Clone(data)
	_, err := transfer(ctx, c, func() (bool, error) {
		if c.files[name] != nil && !replaces {
			return false, fs.ErrExist
		}
		c.files[name] = data
		return true, nil
	})
	return err
}

func (c bucketClient) Remove(ctx context.Context, name string) error {
	_, err := transfer(ctx, c, func() (bool, error) {
		delete(c.files, name)
		return true, nil
	})
	return err
}

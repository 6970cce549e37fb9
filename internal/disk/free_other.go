//go:build !linux && !darwin && !freebsd

package disk

import "errors"

func (system) Free(string) (int64, error) { return 0, errors.ErrUnsupported }

package message

import (
	"fmt"
	"reflect"
	"runtime/debug"
)

// Panic is a panic in a user's function, as an error.
type Panic struct {
	value any
	Stack []byte
}

// NewPanic is called by the deferred function that has recovered value.
func NewPanic(value any) *Panic { return &Panic{value, debug.Stack()} }

func (p *Panic) Error() string { return fmt.Sprintf("panic: %v", p.value) }

// Unwrap returns the value of the panic, if that is an error.
func (p *Panic) Unwrap() error {
	err, _ := p.value.(error)
	return err
}

// Recover is deferred to turn a panic into *err. It also replaces an error that
// is a nil pointer, whose methods would panic where nothing recovers.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = NewPanic(value)
	} else if *err != nil {
		if v := reflect.ValueOf(*err); v.Kind() == reflect.Pointer && v.IsNil() {
			*err = fmt.Errorf("the function returned a nil %T, which is not a nil error; return nil itself", *err)
		}
	}
}

package cmdutil

import (
	"bytes"
	"io"
	"reflect"
	"unsafe"
)

// SameWriter reports whether a and b are one non-nil writer. Unlike ==, it also
// knows copies of a func, or of a struct that holds a func or a slice.
func SameWriter(a, b io.Writer) bool {
	if a == nil || reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false
	}
	if reflect.ValueOf(a).Comparable() {
		return a == b
	}
	return sameBits(reflect.TypeOf(a), addressOfCopy(a), addressOfCopy(b))
}

func addressOfCopy(w io.Writer) unsafe.Pointer {
	copied := reflect.New(reflect.TypeOf(w))
	copied.Elem().Set(reflect.ValueOf(w))
	return copied.UnsafePointer()
}

// sameBits compares two values of type t, without the padding between fields.
func sameBits(t reflect.Type, a, b unsafe.Pointer) bool {
	if t.Kind() != reflect.Struct {
		return bytes.Equal(unsafe.Slice((*byte)(a), t.Size()), unsafe.Slice((*byte)(b), t.Size()))
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if !sameBits(field.Type, unsafe.Add(a, field.Offset), unsafe.Add(b, field.Offset)) {
			return false
		}
	}
	return true
}

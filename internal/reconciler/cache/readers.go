package cache

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// readers says who reads which named objects. Its caller holds a lock.
type readers struct {
	// of is by the object that is read, and reads is by reader.
	of, reads map[types.NamespacedName][]types.NamespacedName
}

func newReaders() readers {
	return readers{
		of:    map[types.NamespacedName][]types.NamespacedName{},
		reads: map[types.NamespacedName][]types.NamespacedName{},
	}
}

func (r readers) add(reader, name types.NamespacedName) {
	if !slices.Contains(r.reads[reader], name) {
		r.reads[reader], r.of[name] = append(r.reads[reader], name), append(r.of[name], reader)
	}
}

// release ends a reader's interest in all objects but the given ones. It returns those that have no reader left.
func (r readers) release(reader types.NamespacedName, except []types.NamespacedName) (unread []types.NamespacedName) {
	for _, name := range slices.Clone(r.reads[reader]) {
		if slices.Contains(except, name) {
			continue
		}
		remove(r.reads, reader, name)
		remove(r.of, name, reader)
		if r.of[name] == nil {
			unread = append(unread, name)
		}
	}
	return unread
}

func remove(lists map[types.NamespacedName][]types.NamespacedName, key, item types.NamespacedName) {
	lists[key] = slices.DeleteFunc(lists[key], func(other types.NamespacedName) bool { return other == item })
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}

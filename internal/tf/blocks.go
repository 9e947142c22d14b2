package tf

import (
	"iter"
)

// BlocksOf is [Body.Blocks] for several types, with the number of labels of each. It reads
// the text once, and yields each block with its type.
func (b Body) BlocksOf(labels map[string]int) iter.Seq2[string, Block] {
	return func(yield func(string, Block) bool) {
		if b.IsJSON {
			for _, member := range b.Attributes() {
				count, wanted := labels[member.Name]
				if !wanted {
					continue
				}
				for _, block := range member.jsonBlocks(nil, count) {
					if !yield(member.Name, block) {
						return
					}
				}
			}
			return
		}
		items, _ := b.span().Items()
		for _, item := range items {
			count, wanted := labels[item.Name]
			if !wanted || !item.IsBlock || len(item.Labels) != count {
				continue
			}
			if !yield(item.Name, Block{item.Labels, Body{Text: item.Value.Text}}) {
				return
			}
		}
	}
}

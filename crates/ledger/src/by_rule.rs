//! A map from rules' numbers, which mostly come in order.

/// Sorted by rule.
#[derive(Default)]
pub(super) struct ByRule<T> {
    entries: Vec<(u32, T)>,
    /// The place after the one that was last asked for.
    next: usize,
}

impl<T: Default> ByRule<T> {
    /// Makes room for this many in all, and returns the bytes that this took.
    pub fn reserve(&mut self, count: usize) -> usize {
        let before = self.entries.capacity();
        self.entries.reserve(count.saturating_sub(self.entries.len()));
        (self.entries.capacity() - before) * size_of::<(u32, T)>()
    }

    #[inline]
    pub fn entry(&mut self, rule: u32) -> &mut T {
        let index = locate(&self.entries, rule, self.next, |entry| entry.0).unwrap_or_else(|index| {
            self.entries.insert(index, (rule, T::default()));
            index
        });
        self.next = index + 1;
        &mut self.entries[index].1
    }

    pub fn has(&self, rule: u32) -> bool {
        self.entries.binary_search_by_key(&rule, |entry| entry.0).is_ok()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(u32, T)> {
        self.entries.iter()
    }
}

/// A binary search, which a right guess at its answer spares.
#[inline]
pub(super) fn locate<T>(sorted: &[T], rule: u32, guess: usize, rule_of: impl Fn(&T) -> u32) -> Result<usize, usize> {
    match sorted.get(guess) {
        Some(entry) if rule_of(entry) == rule => Ok(guess),
        None if sorted.last().is_none_or(|last| rule_of(last) < rule) => Err(sorted.len()),
        _ => sorted.binary_search_by_key(&rule, rule_of),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_in_any_order_get_one_entry_each() {
        let mut counts = ByRule::<u32>::default();
        [2, 4, 6, 2, 4, 6, 6, 4, 3, 9, 0, 4].into_iter().for_each(|rule| *counts.entry(rule) += 1);
        assert_eq!(counts.iter().copied().collect::<Vec<_>>(), [(0, 1), (2, 2), (3, 1), (4, 4), (6, 3), (9, 1)]);
    }
}

//! A map whose entries expire, like keys with a TTL.

use std::borrow::Borrow;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

use crate::wire::Timestamp;

#[derive(Clone)]
pub(crate) struct Expiring<K, V> {
    entries: HashMap<K, (Timestamp, V)>,
    by_expiry: BTreeSet<(Timestamp, K)>,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: HashMap::new(), by_expiry: BTreeSet::new() }
    }
}

impl<K: Clone + Hash + Ord, V> Expiring<K, V> {
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        self.entries.get_mut(key).map(|(_, value)| value)
    }

    pub fn expiry<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Timestamp>
    where
        K: Borrow<Q>,
    {
        self.entries.get(key).map(|(expiry, _)| *expiry)
    }

    /// The entries, the first to expire first.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.by_expiry.iter().filter_map(|(_, key)| Some((key, self.get(key)?)))
    }

    pub fn insert(&mut self, key: K, value: V, expiry: Timestamp) {
        self.remove(&key);
        self.by_expiry.insert((expiry, key.clone()));
        self.entries.insert(key, (expiry, value));
    }

    pub fn set_expiry<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(
        &mut self,
        key: &Q,
        expiry: Timestamp,
    ) where
        K: Borrow<Q>,
    {
        if let Some((own, _)) = self.entries.get_mut(key).filter(|(own, _)| *own != expiry) {
            self.by_expiry.remove(&(std::mem::replace(own, expiry), key.to_owned()));
            self.by_expiry.insert((expiry, key.to_owned()));
        }
    }

    /// `expiry` is for a new entry.
    pub fn get_or_default(&mut self, key: K, expiry: Timestamp) -> &mut V
    where
        V: Default,
    {
        let new = |key: &K| {
            self.by_expiry.insert((expiry, key.clone()));
            (expiry, V::default())
        };
        &mut self.entries.entry(key).or_insert_with_key(new).1
    }

    pub fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (key, (expiry, value)) = self.entries.remove_entry(key)?;
        self.by_expiry.remove(&(expiry, key));
        Some(value)
    }

    /// Forgets the entries that have expired. Until then they can still be read.
    pub fn purge(&mut self, now: Timestamp) {
        while self.by_expiry.first().is_some_and(|(expiry, _)| *expiry <= now)
            && let Some((_, key)) = self.by_expiry.pop_first()
        {
            self.entries.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_expiry_counts_and_nothing_is_left_behind() {
        let (mut map, at) = (Expiring::default(), Timestamp::from_secs);
        map.insert("renewed", 1, at(1.0));
        map.insert("renewed", 2, at(3.0));
        map.insert("expired", 3, at(2.0));
        map.insert("removed", 4, at(9.0));
        assert_eq!(map.remove("removed"), Some(4));

        map.purge(at(2.0));
        assert_eq!((map.get("renewed"), map.get("expired")), (Some(&2), None));
        map.purge(at(3.0));
        assert!(map.entries.is_empty() && map.by_expiry.is_empty());
    }
}

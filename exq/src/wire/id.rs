//! Identifiers, shaped like Sidekiq's.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest, Sha256};

#[cfg(test)]
thread_local! {
    static IS_SEEDED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Makes this thread's ids follow from `fastrand`'s seed, so that a simulation can be replayed.
#[cfg(test)]
pub(crate) fn draw_ids_from_the_seed() {
    IS_SEEDED.set(true);
}

/// 96 bits, of which no earlier ones tell anything: the hash of a secret key and a count.
fn next() -> u128 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    // The standard library keys `RandomState` with 128 bits from the operating system.
    static KEY: LazyLock<[[u8; 8]; 2]> = LazyLock::new(|| {
        let keys = RandomState::new();
        [0, 1].map(|half| keys.hash_one(half).to_le_bytes())
    });

    #[cfg(test)]
    if IS_SEEDED.get() {
        return fastrand::u128(..1 << 96);
    }
    let count = COUNT.fetch_add(1, Ordering::Relaxed).to_le_bytes();
    let hash = Sha256::digest([KEY[0], KEY[1], count].as_flattened());
    hash.iter().take(12).fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}

/// 24 hex digits.
pub(crate) fn new_jid() -> String {
    let bytes = next().to_be_bytes();
    let digits: [u8; 24] = std::array::from_fn(|place| {
        let byte = bytes[4 + place / 2];
        b"0123456789abcdef"[usize::from(if place % 2 == 0 { byte >> 4 } else { byte & 0xf })]
    });
    str::from_utf8(&digits).expect("hex digits are ASCII").to_owned()
}

/// Names one run of one node: `NODE:PID:RANDOM`.
pub(crate) fn new_boot_id(node_id: &str) -> String {
    format!("{node_id}:{}:{:012x}", std::process::id(), next() >> 48)
}

/// The node id and the pid in a boot's id.
pub(crate) fn parse_boot_id(id: &str) -> Option<(&str, u32)> {
    let (node_id, pid) = id.rsplit_once(':')?.0.rsplit_once(':')?;
    Some((node_id, pid.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn jids_are_distinct_and_24_hex_digits() {
        let jids: HashSet<_> = (0..10_000).map(|_| new_jid()).collect();
        assert_eq!(jids.len(), 10_000);
        assert!(jids.iter().all(|jid| jid.len() == 24 && u128::from_str_radix(jid, 16).is_ok()));
    }

    #[test]
    fn no_step_leads_from_one_jid_to_the_next() {
        let jids: Vec<_> = (0..1000).map(|_| next()).collect();
        let steps = jids.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]) << 32);
        assert_eq!(steps.collect::<HashSet<_>>().len(), 999);
    }
}

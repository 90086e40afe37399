//! Loopback ports that stay a test's own while nothing listens on them.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tokio::net::TcpSocket;

/// Numbers come in turn, so a process doesn't soon use one twice. A worker that was dropped drains in
/// the background, and would join the next server on its port.
fn next_number() -> u16 {
    const FIRST: u16 = 10_000;
    const COUNT: u32 = 16_000;
    static TURN: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..COUNT).into());

    FIRST + (TURN.fetch_add(1, Relaxed) % COUNT) as u16
}

/// A free TCP port on `127.0.0.1`. Until something listens on it, connections are refused.
///
/// A port that the kernel picked could go to another test while its server is down, and clients
/// would then reach a stranger. So these come from below the kernel's range, and a UDP socket of
/// the same number is the lock that keeps the tests of every process away.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a port until this is dropped.
    pub fn reserve() -> Self {
        std::iter::repeat_with(next_number)
            .take(1_000)
            .find_map(|number| {
                let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
                // Bound but not listening, so that it can't be in the way of the real listener
                // when a child that is being spawned holds a copy for a moment.
                let probe = TcpSocket::new_v4().ok()?;
                probe.set_reuseaddr(true).ok()?;
                probe.bind((Ipv4Addr::LOCALHOST, number).into()).ok()?;
                Some(Self { number, _lock: lock })
            })
            .expect("no loopback port is free")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

#[test]
fn a_port_that_was_given_up_is_not_soon_given_out_again() {
    let numbers =
        std::collections::HashSet::<_>::from_iter((0..2000).map(|_| Port::reserve().number()));
    assert_eq!(numbers.len(), 2000);
}

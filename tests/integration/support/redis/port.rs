//! A port that stays ours while its server is dead, so that the server can come back on it.

use std::net::UdpSocket;

use tokio::net::TcpSocket;

pub struct Port {
    pub number: u16,
    /// The UDP port of the same number is the lock that other test processes respect.
    _lock: UdpSocket,
}

impl Port {
    /// Below the ports that the system hands out, and so is its cluster bus, 10,000 higher.
    pub fn reserve() -> Self {
        loop {
            let number = fastrand::u16(12_000..22_000);
            if let Ok(lock) = UdpSocket::bind(("127.0.0.1", number))
                && is_free(number)
                && is_free(number + 10_000)
            {
                return Self { number, _lock: lock };
            }
        }
    }
}

/// Without listening, as another test's new process might keep a copy of the socket for a moment.
fn is_free(number: u16) -> bool {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(([127, 0, 0, 1], number).into()).is_ok()
}

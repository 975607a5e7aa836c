//! Finds each game ports that are really free: the controller knows nothing of this machine's other programs.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::RangeInclusive;
use std::sync::Arc;

use lanista_api::resources::{Port, PortPolicy};
use parking_lot::Mutex;

use super::failure::Failure;
use super::launch::local_port;

pub struct HostPorts {
    range: RangeInclusive<u16>,
    /// Given to a game, which may not have opened them yet.
    claimed: Arc<Mutex<BTreeSet<u16>>>,
}

/// Gives its ports back when dropped.
pub struct Claim {
    numbers: Vec<u16>,
    claimed: Arc<Mutex<BTreeSet<u16>>>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claimed.lock().retain(|number| !self.numbers.contains(number));
    }
}

impl HostPorts {
    pub fn new(range: RangeInclusive<u16>) -> Self {
        Self { range, claimed: Arc::default() }
    }

    /// Moves each Dynamic or Passthrough port that is in use to a free one.
    pub fn claim(&self, ports: &mut [Port]) -> Result<Claim, Failure> {
        let mut claim = Claim { numbers: Vec::new(), claimed: self.claimed.clone() };
        let mut moves = BTreeMap::new();
        for port in ports.iter_mut().filter(|port| port.port_policy.is_allocated()) {
            let number = match moves.get(&port.host_port) {
                Some(&number) => number,
                None => self.take(local_port(port)).inspect(|&number| claim.numbers.push(number))?,
            };
            moves.insert(port.host_port, number);
            port.host_port = number.into();
            if port.port_policy == PortPolicy::Passthrough {
                port.container_port = number.into();
            }
        }
        Ok(claim)
    }

    fn take(&self, wanted: i32) -> Result<u16, Failure> {
        let (first, last) = (*self.range.start(), *self.range.end());
        // A search from a random place keeps two `dev`s on one machine out of each other's way.
        let middle = fastrand::u16(self.range.clone());
        let mut claimed = self.claimed.lock();
        let wanted = u16::try_from(wanted).ok().filter(|&number| number != 0);
        let mut candidates = wanted.into_iter().chain(middle..=last).chain(first..middle);
        let number = candidates.find(|number| !claimed.contains(number) && is_free(*number));
        let number = number.ok_or(Failure::NoPort(first, last))?;
        claimed.insert(number);
        Ok(number)
    }
}

/// On Linux, a socket on every interface is in the way of one on loopback too.
fn is_free(number: u16) -> bool {
    let address = (Ipv4Addr::LOCALHOST, number);
    let failures = [UdpSocket::bind(address).err(), TcpListener::bind(address).err()];
    !failures.iter().flatten().any(|error| error.kind() == ErrorKind::AddrInUse)
}

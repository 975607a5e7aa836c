//! Sockets on which `::` means every address: of both families, or of IPv4 on a host that has no IPv6.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, UdpSocket};

const BACKLOG: i32 = 4096;

pub fn tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = bind(address, Type::STREAM)?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

pub fn udp(address: SocketAddr) -> io::Result<UdpSocket> {
    UdpSocket::from_std(bind(address, Type::DGRAM)?.into())
}

fn bind(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let is_everywhere = address.ip() == Ipv6Addr::UNSPECIFIED;
    let open = || {
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        if is_everywhere {
            socket.set_only_v6(false)?;
        }
        socket.set_reuse_address(kind == Type::STREAM)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        Ok::<_, io::Error>(socket)
    };
    match open() {
        Err(error) if is_everywhere && error.kind() != io::ErrorKind::AddrInUse => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into(), kind)
        }
        opened => opened,
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    #[tokio::test]
    async fn every_address_means_each_family_that_the_host_has() {
        let everywhere = SocketAddr::from((Ipv6Addr::UNSPECIFIED, 0));
        let (listener, echo) = (tcp(everywhere).unwrap(), udp(everywhere).unwrap());
        let has_ipv6 = std::net::UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
        for own in [IpAddr::from(Ipv4Addr::LOCALHOST)].into_iter().chain(has_ipv6.then_some(Ipv6Addr::LOCALHOST.into()))
        {
            tokio::net::TcpStream::connect((own, listener.local_addr().unwrap().port())).await.unwrap();
            let sender = UdpSocket::bind((own, 0)).await.unwrap();
            sender.send_to(b"ping", (own, echo.local_addr().unwrap().port())).await.unwrap();
            assert_eq!(echo.recv_from(&mut [0; 8]).await.unwrap().1.ip().to_canonical(), own);
        }
    }
}

//! The server's side of SOCKS 5 (RFC 1928): connections only, and no login.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Gateway;
use crate::Site;

pub(super) const VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT: u8 = 1;

const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

const SUCCEEDED: u8 = 0;
const NOT_ALLOWED: u8 = 2;
const UNREACHABLE: u8 = 4;
const UNSUPPORTED: u8 = 7;

pub(super) async fn serve(gateway: &Gateway, mut client: TcpStream) -> io::Result<()> {
    let _version = client.read_u8().await?;
    let _login_methods = read_counted(&mut client).await?;
    client.write_all(&[VERSION, NO_AUTHENTICATION]).await?;

    let Some(site) = read_request(&mut client).await? else {
        return reply(&mut client, UNSUPPORTED).await;
    };
    match gateway.connect(&site).await {
        Ok(tunnel) => {
            reply(&mut client, SUCCEEDED).await?;
            tunnel.carry(client).await
        }
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => reply(&mut client, NOT_ALLOWED).await,
        Err(_) => reply(&mut client, UNREACHABLE).await,
    }
}

/// Returns `None` for anything but a connection to a well-formed host.
async fn read_request(client: &mut TcpStream) -> io::Result<Option<Site>> {
    let [_version, command, _reserved, address_kind] = client.read_u32().await?.to_be_bytes();
    let host = match address_kind {
        IPV4 => Ipv4Addr::from(client.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from(client.read_u128().await?).to_string(),
        NAME => String::from_utf8_lossy(&read_counted(client).await?).into_owned(),
        _ => return Ok(None),
    };
    let port = client.read_u16().await?;
    Ok(if command == CONNECT { Site::new(&host, port) } else { None })
}

async fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn reply(client: &mut TcpStream, status: u8) -> io::Result<()> {
    client.write_all(&[VERSION, status, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}

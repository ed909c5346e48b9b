//! A proxy that spoils every connection at a seeded random byte.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::script::answer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fault {
    Cut,
    CutInCharacter,
    Stall,
    /// A 502, and the server never sees the request.
    BadGateway,
    /// A 502, though the server has answered.
    LostAnswer,
}

const FAULTS: [Fault; 5] = [
    Fault::Cut,
    Fault::CutInCharacter,
    Fault::Stall,
    Fault::BadGateway,
    Fault::LostAnswer,
];

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    unseen: Arc<Mutex<HashSet<Fault>>>,
}

impl Proxy {
    pub(crate) async fn start(server: SocketAddr, seed: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let unseen = Arc::new(Mutex::new(HashSet::from(FAULTS)));
        let proxy = Self {
            address,
            unseen: unseen.clone(),
        };
        let mut random = fastrand::Rng::with_seed(seed);
        tokio::spawn(async move {
            for fault in FAULTS.into_iter().cycle() {
                let (client, _) = listener.accept().await.unwrap();
                let scale = 1 << random.u32(9..16);
                let allowance = random.usize(..scale);
                tokio::spawn(serve(client, server, fault, allowance, unseen.clone()));
            }
        });
        proxy
    }

    /// The kinds of fault that have not struck yet.
    pub(crate) fn unseen(&self) -> Vec<Fault> {
        self.unseen.lock().unwrap().iter().copied().collect()
    }
}

async fn serve(
    mut client: TcpStream,
    server: SocketAddr,
    fault: Fault,
    allowance: usize,
    unseen: Arc<Mutex<HashSet<Fault>>>,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    let struck = if fault == Fault::BadGateway {
        client.read_u8().await?;
        fault
    } else {
        let mut server = TcpStream::connect(server).await?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        tokio::select! {
            _ = tokio::io::copy(&mut from_client, &mut to_server) => return Ok(()),
            struck = relay(&mut from_server, &mut to_client, fault, allowance) => struck?,
        }
    };
    unseen.lock().unwrap().remove(&struck);
    if matches!(struck, Fault::BadGateway | Fault::LostAnswer) {
        client
            .write_all(answer(502, "content-length: 0", "").as_bytes())
            .await?;
    }
    if struck != Fault::Stall {
        client.shutdown().await?;
    }
    tokio::io::copy(&mut client, &mut tokio::io::sink())
        .await
        .map(drop)
}

/// Passes answers on until the fault is due, and says which one strikes.
async fn relay(
    server: &mut (impl AsyncRead + Unpin),
    client: &mut (impl AsyncWrite + Unpin),
    fault: Fault,
    mut allowance: usize,
) -> io::Result<Fault> {
    loop {
        let mut data = Vec::with_capacity(64 << 10);
        if server.read_buf(&mut data).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if fault == Fault::LostAnswer {
            return Ok(fault);
        }
        if data.len() <= allowance {
            allowance -= data.len();
            client.write_all(&data).await?;
            continue;
        }
        let inside = data
            .iter()
            .take(allowance + 200)
            .rposition(|byte| byte >> 6 == 0b10);
        let (end, struck) = match (fault, inside) {
            (Fault::CutInCharacter, Some(inside)) => (inside, fault),
            (Fault::CutInCharacter, None) => (allowance, Fault::Cut),
            _ => (allowance, fault),
        };
        client.write_all(&data[..end]).await?;
        return Ok(struck);
    }
}

//! TLS and SASL PLAIN in front of the mock cluster, which has neither.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const USER: &str = "eddy";
pub const PASSWORD: &str = "correct-horse-battery";

const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;
const UNSUPPORTED_VERSION: u8 = 35;
const AUTHENTICATION_FAILED: u8 = 58;

fn receive(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut message).map(|()| message)
}

fn send(stream: &mut impl Write, message: &[u8]) -> io::Result<()> {
    stream.write_all(&[&(message.len() as u32).to_be_bytes(), message].concat())
}

/// A broker's address as the protocol writes it.
fn written(port: u16) -> Vec<u8> {
    [b"127.0.0.1", &u32::from(port).to_be_bytes()[..]].concat()
}

/// The mock hears nothing but a question about versions until the password has come.
fn converse(mut client: impl Read + Write, (own, mock): (u16, u16)) -> io::Result<()> {
    let (mut broker, mut is_known) = (TcpStream::connect(("127.0.0.1", mock))?, false);
    loop {
        let request = receive(&mut client)?;
        let (key, version, reply) = (request[1], request[3], |body: &[u8]| [&request[4..8], body].concat());
        let mut forward = || send(&mut broker, &request).and_then(|()| receive(&mut broker));
        let answer = match key {
            API_VERSIONS if version > 0 => reply(&[0, UNSUPPORTED_VERSION, 0, 0, 0, 0]),
            API_VERSIONS => {
                let mut answer = forward()?;
                answer[9] += 2;
                answer.extend([0, SASL_HANDSHAKE, 0, 0, 0, 1, 0, SASL_AUTHENTICATE, 0, 0, 0, 0]);
                answer
            }
            SASL_HANDSHAKE => reply(b"\0\0\0\0\0\x01\0\x05PLAIN"),
            SASL_AUTHENTICATE => {
                is_known = request.ends_with(format!("\0{USER}\0{PASSWORD}").as_bytes());
                reply(
                    &[
                        &[0, if is_known { 0 } else { AUTHENTICATION_FAILED }],
                        &b"\0\x0eWrong password\0\0\0\0"[..],
                    ]
                    .concat(),
                )
            }
            _ if is_known => {
                let (mut answer, address) = (forward()?, written(mock));
                while let Some(at) = answer.windows(address.len()).position(|bytes| bytes == address) {
                    answer[at..at + address.len()].copy_from_slice(&written(own));
                }
                answer
            }
            _ => return Ok(()),
        };
        send(&mut client, &answer)?;
    }
}

/// Gives its address and its certificate.
#[expect(deprecated, reason = "ring is the one provider in the build")]
pub fn open(broker: &str) -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = builder.with_single_cert(vec![made.cert.der().to_vec().into()], key);
    let (config, listener) = (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    let ports = (address.port(), broker.rsplit(':').next().unwrap().parse().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let client = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            std::thread::spawn(move || converse(client, ports));
        }
    });
    (address.to_string(), made.cert.pem())
}

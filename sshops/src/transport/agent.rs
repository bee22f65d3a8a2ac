//! Lists the agent's keys. russh's own listing fails as a whole on one key of an unknown type, or
//! on one comment that is not UTF-8.

use std::io;

use bytes::Buf;
use russh::keys::Certificate;
use russh::keys::agent::AgentIdentity;
use russh::keys::key::parse_public_key;
use tokio::io::AsyncWriteExt;

use super::frames::{Frames, Message, take_string};
use crate::sys::net::LocalStream;

const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;

pub(super) async fn list(agent: &mut LocalStream) -> io::Result<Vec<AgentIdentity>> {
    agent.write_all(&Message::default().bytes(&[REQUEST_IDENTITIES]).framed()).await?;
    let mut answer = Frames::new(agent).next().await?;
    let mut held = Vec::new();
    if answer.try_get_u8() != Ok(IDENTITIES_ANSWER) || answer.try_get_u32().is_err() {
        return Ok(held);
    }
    while let (Some(blob), Some(_comment)) = (take_string(&mut answer), take_string(&mut answer)) {
        let comment = String::new();
        held.extend(match Certificate::from_bytes(&blob) {
            Ok(certificate) => Some(AgentIdentity::Certificate { certificate, comment }),
            Err(_) => {
                parse_public_key(&blob).ok().map(|key| AgentIdentity::PublicKey { key, comment })
            }
        });
    }
    Ok(held)
}

//! This machine's side of a [stream](super::stream): puts local files into a batch, and takes them out.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use tokio_util::sync::CancellationToken;

use super::archive::{self, BLOCK};
use super::holes::between_zeros;
use super::source::{self, SMALL};
use super::{local, pace};
use crate::error::Result;
use crate::remote_path::to_bytes;
use crate::sftp::Attrs;
use crate::sys;

pub(super) struct Member {
    pub index: usize,
    /// Below the root, and so is `staged`.
    pub name: String,
    pub staged: String,
    /// Here.
    pub path: PathBuf,
    pub listed: Attrs,
    pub mode: u32,
}

pub(super) struct Packed {
    /// Those that could be taken.
    pub members: Vec<Member>,
    /// The length of the list in `data`.
    pub list: usize,
    pub data: Vec<u8>,
}

impl Member {
    fn read(&self) -> Option<Vec<u8>> {
        source::read_as_listed(&self.path, self.listed).filter(|it| !may_have_holes(it))
    }

    fn write(&self, content: &[u8]) -> io::Result<()> {
        let (mut file, staged) = local::create_staged(&self.path, None)?;
        file.write_all(content)?;
        file.set_modified(local::time(self.listed.mtime))?;
        sys::fs::set_mode(&file, self.mode)?;
        staged.persist(&self.path).map_err(|failure| failure.error)
    }
}

/// For `place` in `courier.py`: the contents, and then a list of five fields for each file. All is compressed.
pub(super) fn for_python(mut members: Vec<Member>, packs: bool) -> Result<Packed> {
    let room = |it: &Member| it.listed.size as usize + it.name.len() + it.staged.len() + 32;
    let (mut data, mut table) = (Vec::with_capacity(members.iter().map(room).sum()), Vec::new());
    let mut add = |member: &Member| {
        let (Member { staged, name, mode, listed, .. }, content) = (member, member.read()?);
        let fields = format!("{staged}\0{name}\0{mode}\0{}\0{}\0", listed.mtime, content.len());
        table.extend_from_slice(&to_bytes(&fields));
        data.extend_from_slice(&content);
        Some(())
    };
    members.retain(|member| add(member).is_some());
    let list = table.len();
    data.append(&mut table);
    Ok(Packed { members, list, data: if packs { pace::gzip(&data)? } else { data } })
}

/// For `unpack_files` in `courier.sh`: the hidden names, and then an archive. Only that is compressed.
pub(super) fn for_tar(mut members: Vec<Member>, secret: &str, packs: bool) -> Result<Packed> {
    let (mut data, mut whole) = (Vec::new(), Vec::new());
    let mut add = |member: &Member| {
        let line = archive::line(&member.staged)?;
        let header = archive::header(&member.staged, Attrs { mode: member.mode, ..member.listed })?;
        archive::append(&mut whole, &header, &member.read()?);
        data.extend(line);
        Some(())
    };
    members.retain(|member| add(member).is_some());
    whole.extend([0; 2 * BLOCK]);
    data.extend(secret.bytes());
    let list = data.len();
    data.extend(if packs { pace::gzip(&whole)? } else { whole });
    Ok(Packed { members, list, data })
}

/// Gives the indexes of the `members` that it has made from a host's archive.
pub(super) fn store(members: &[Member], whole: &[u8], cancel: &CancellationToken) -> Vec<usize> {
    let wanted = members.iter().enumerate();
    let wanted = wanted.map(|(at, it)| (to_bytes(&it.name).to_vec(), (at, it.listed)));
    let places = archive::find(whole, HashMap::from_iter(wanted)).into_iter();
    let found = places.map(|(at, place)| (&members[at], &whole[place]));
    found
        .take_while(|_| !cancel.is_cancelled())
        .filter(|(member, content)| !may_have_holes(content) && member.write(content).is_ok())
        .map(|(member, _)| member.index)
        .collect()
}

/// Such a file goes alone, which keeps them.
fn may_have_holes(content: &[u8]) -> bool {
    content.len() as u64 > SMALL && between_zeros(0, content).is_some()
}

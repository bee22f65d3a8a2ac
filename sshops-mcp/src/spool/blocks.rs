//! Many streams in one file, so that any number of them takes one descriptor.
//!
//! The file has no name, so it is private and gone at exit.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use sshops::sys::fs::{read_at, write_all_at};

const BLOCK: u64 = 16 << 10;

pub struct Disk {
    file: OnceLock<File>,
    capacity: u32,
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    /// The number of blocks that the file has ever held.
    made: u32,
    free: Vec<u32>,
}

impl Disk {
    pub fn new(bytes: u64) -> Arc<Self> {
        let capacity = u32::try_from(bytes / BLOCK).unwrap_or(u32::MAX);
        Arc::new(Self { file: OnceLock::new(), capacity, blocks: Mutex::default() })
    }

    fn file(&self) -> io::Result<&File> {
        match self.file.get() {
            Some(file) => Ok(file),
            None => tempfile::tempfile().map(|file| self.file.get_or_init(|| file)),
        }
    }

    fn blocks(&self) -> MutexGuard<'_, Blocks> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_block(&self) -> Option<u32> {
        let mut blocks = self.blocks();
        blocks.free.pop().or_else(|| {
            (blocks.made < self.capacity).then(|| {
                blocks.made += 1;
                blocks.made - 1
            })
        })
    }
}

/// One stream. Dropping it frees its blocks.
pub struct Stream {
    disk: Arc<Disk>,
    blocks: Vec<u32>,
    length: u64,
}

impl Stream {
    pub fn new(disk: Arc<Disk>) -> Self {
        Self { disk, blocks: Vec::new(), length: 0 }
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// Appends the start of `data`, and says how much. That is 0 if no block is free.
    pub fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.length == self.blocks.len() as u64 * BLOCK {
            let Some(block) = self.disk.take_block() else { return Ok(0) };
            self.blocks.push(block);
        }
        let (position, room) = self.locate(self.length);
        let part = &data[..data.len().min(room)];
        write_all_at(self.disk.file()?, part, position)?;
        self.length += part.len() as u64;
        Ok(part.len())
    }

    pub fn reader(&self, offset: u64) -> impl Read {
        Reader { stream: self, offset }
    }

    /// Where `offset` is in the file, and how many bytes of its block are left from there.
    fn locate(&self, offset: u64) -> (u64, usize) {
        let (block, within) = (self.blocks[(offset / BLOCK) as usize], offset % BLOCK);
        (u64::from(block) * BLOCK + within, (BLOCK - within) as usize)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.disk.blocks().free.extend(self.blocks.iter().rev());
    }
}

struct Reader<'a> {
    stream: &'a Stream,
    offset: u64,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left @ 1.. = self.stream.length.saturating_sub(self.offset) else { return Ok(0) };
        let (position, room) = self.stream.locate(self.offset);
        let wanted = buffer.len().min(room).min(usize::try_from(left).unwrap_or(usize::MAX));
        let length = read_at(self.stream.disk.file()?, &mut buffer[..wanted], position)?;
        self.offset += length as u64;
        Ok(length)
    }
}

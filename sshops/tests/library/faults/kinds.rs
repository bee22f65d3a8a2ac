//! The operations of the fault test, and how often each comes.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Command,
    SudoCommand,
    ContainerCommand,
    Terminal,
    Job,
    Tunnel,
    Read,
    Search,
    Logs,
    Look,
    Write,
    SudoWrite,
    WriteWithBackup,
    SecretWrite,
    ContainerWrite,
    Upload,
    Download,
    DeltaUpload,
    DeltaDownload,
    PackedUpload,
    PackedDownload,
    StreamUpload,
    StreamDownload,
    Change,
    FailingChange,
    UndoneChange,
    ContainerChange,
    Rollout,
}

/// On a plain host, and on a booted one. The more processes it takes, the rarer it is.
const WEIGHTS: [(Kind, [u32; 2]); 28] = [
    (Kind::Command, [340, 330]),
    (Kind::SudoCommand, [16, 10]),
    (Kind::ContainerCommand, [0, 32]),
    (Kind::Terminal, [5, 4]),
    (Kind::Job, [6, 8]),
    (Kind::Tunnel, [480, 0]),
    (Kind::Read, [540, 1000]),
    (Kind::Search, [10, 6]),
    (Kind::Logs, [6, 4]),
    (Kind::Look, [0, 34]),
    (Kind::Write, [180, 160]),
    (Kind::SudoWrite, [6, 8]),
    (Kind::WriteWithBackup, [20, 20]),
    (Kind::SecretWrite, [20, 20]),
    (Kind::ContainerWrite, [0, 32]),
    (Kind::Upload, [160, 130]),
    (Kind::Download, [160, 130]),
    (Kind::DeltaUpload, [6, 4]),
    (Kind::DeltaDownload, [6, 3]),
    (Kind::PackedUpload, [6, 4]),
    (Kind::PackedDownload, [6, 3]),
    (Kind::StreamUpload, [6, 4]),
    (Kind::StreamDownload, [6, 3]),
    (Kind::Change, [4, 6]),
    (Kind::FailingChange, [4, 8]),
    (Kind::UndoneChange, [4, 5]),
    (Kind::ContainerChange, [0, 28]),
    (Kind::Rollout, [3, 4]),
];

/// Each kind that the host can do, as often as its weight says.
pub fn deck(is_booted: bool) -> Vec<Kind> {
    let cards = |&(kind, weights): &(Kind, [u32; 2])| {
        std::iter::repeat_n(kind, weights[usize::from(is_booted)] as usize)
    };
    WEIGHTS.iter().flat_map(cards).collect()
}

/// One operation. All that it reads and writes follows from these two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub id: u64,
    pub kind: Kind,
}

impl Step {
    /// Its own folder, below a home or the local directory.
    pub fn folder(self) -> String {
        format!("work/{}", self.id)
    }

    /// Lines that no other step or version has, so that a mixture or a part shows.
    pub fn lines(self, version: &str, count: usize) -> Vec<u8> {
        format!("{:09} {version}\n", self.id).repeat(count).into()
    }

    /// Mostly small enough to be written in one request.
    pub fn content(self, version: &str) -> Vec<u8> {
        let most = if self.id.is_multiple_of(16) { 12_000 } else { 200 };
        self.lines(version, 1 + (self.id as usize * 7919) % most)
    }
}

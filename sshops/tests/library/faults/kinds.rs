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
    (Kind::Command, [220, 330]),
    (Kind::SudoCommand, [8, 10]),
    (Kind::ContainerCommand, [0, 32]),
    (Kind::Terminal, [3, 4]),
    (Kind::Job, [3, 8]),
    (Kind::Tunnel, [700, 0]),
    (Kind::Read, [720, 1000]),
    (Kind::Search, [6, 6]),
    (Kind::Logs, [3, 4]),
    (Kind::Look, [0, 34]),
    (Kind::Write, [90, 160]),
    (Kind::SudoWrite, [3, 8]),
    (Kind::WriteWithBackup, [10, 20]),
    (Kind::SecretWrite, [10, 20]),
    (Kind::ContainerWrite, [0, 32]),
    (Kind::Upload, [100, 130]),
    (Kind::Download, [90, 130]),
    (Kind::DeltaUpload, [3, 4]),
    (Kind::DeltaDownload, [3, 3]),
    (Kind::PackedUpload, [3, 4]),
    (Kind::PackedDownload, [3, 3]),
    (Kind::StreamUpload, [3, 4]),
    (Kind::StreamDownload, [3, 3]),
    (Kind::Change, [2, 6]),
    (Kind::FailingChange, [2, 8]),
    (Kind::UndoneChange, [2, 5]),
    (Kind::ContainerChange, [0, 28]),
    (Kind::Rollout, [2, 4]),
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

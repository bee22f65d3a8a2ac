//! A host at one end of a transfer, and the sessions that the transfer has there.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use tokio::sync::SetOnce;

use super::query::{QueryShells, Question};
use crate::error::Result;
use crate::exec;
use crate::fs::context::Fs;
use crate::fs::watchdog::Watchdog;
use crate::script::Records;
use crate::sftp::{Attrs, Express, Sftp};
use crate::util::lock;

/// OpenSSH's programs copy a session's whole backlog each time that it grows, so several short
/// queues cost the host far less than one long one.
const EXPRESS_SESSIONS: usize = 4;
/// As many as a tree has at once.
const QUESTIONS: usize = 2;

/// What a transfer will probably need beside its first session.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Nothing,
    Express,
    /// So many more ordinary ones.
    Sessions(usize),
}

impl Need {
    /// sshd lets one channel have only 2 MiB under way. Two of its ten sessions are left for shells.
    pub fn to_send(bytes: u64) -> Self {
        match bytes >> 20 {
            0..4 => Self::Nothing,
            4..32 => Self::Sessions(3),
            _ => Self::Sessions(6),
        }
    }
}

/// Sessions that start in the background, once, and are used as soon as they are there.
struct Helpers<T> {
    asked_for: AtomicBool,
    ready: Arc<SetOnce<T>>,
}

impl<T: Send + Sync + 'static> Helpers<T> {
    fn new() -> Self {
        Self { asked_for: false.into(), ready: Arc::new(SetOnce::new()) }
    }

    fn start(&self, start: BoxFuture<'static, T>) {
        if !self.asked_for.swap(true, Relaxed) {
            let ready = self.ready.clone();
            tokio::spawn(async move { _ = ready.set(start.await) });
        }
    }
}

pub(super) struct Remote {
    pub fs: Fs,
    pub sftp: Arc<Sftp>,
    more: Helpers<Vec<Arc<Sftp>>>,
    express: Helpers<Mutex<Vec<Express>>>,
    express_turn: AtomicUsize,
    pub query_shells: QueryShells,
}

impl Remote {
    pub async fn connect(fs: &Fs, need: Need) -> Result<Self> {
        let (more, express) = (Helpers::new(), Helpers::new());
        let query_shells = QueryShells::default();
        let helpers = async {
            // Under sudo the first session goes alone, since it may have to ask for a password.
            // So it does on other servers: a second one can break ProFTPD's first.
            if !matches!(need, Need::Nothing)
                && fs.elevation.is_none()
                && Box::pin(fs.peer().connection()).await.is_ok_and(|it| it.connection.is_sshd())
            {
                start(fs, need, &more, &express);
                query_shells
                    .stand_by(fs, if matches!(need, Need::Express) { QUESTIONS } else { 1 });
            }
            std::future::pending().await
        };
        let sftp = tokio::select! {
            biased;
            sftp = fs.sftp() => sftp?,
            never = helpers => never,
        };
        Ok(Self { fs: fs.clone(), sftp, more, express, express_turn: 0.into(), query_shells })
    }

    pub fn start(&self, need: Need) {
        if self.sftp.can_add_sessions() {
            start(&self.fs, need, &self.more, &self.express);
        }
    }

    /// Starts the sessions, and waits until they are there or refused.
    pub async fn provide(&self, need: Need) {
        self.start(need);
        match need {
            _ if !self.sftp.can_add_sessions() => {}
            Need::Express => _ = self.express.ready.wait().await,
            Need::Sessions(_) => _ = self.more.ready.wait().await,
            Need::Nothing => {}
        }
    }

    pub async fn has(&self, program: &str) -> bool {
        matches!(Box::pin(exec::facts(self.fs.peer())).await, Ok(Some(facts)) if facts.has(program))
    }

    pub async fn ask(&self, question: Question<'_>) -> Result<Records> {
        self.query_shells.ask(&self.fs, question).await
    }

    pub fn sessions(&self) -> impl Iterator<Item = &Arc<Sftp>> {
        [&self.sftp].into_iter().chain(self.more())
    }

    pub fn session(&self, turn: usize) -> &Arc<Sftp> {
        // A view's open directories serve only itself.
        let more = if self.sftp.is_pinning() { &[] } else { self.more() };
        more.get((turn % (more.len() + 1)).wrapping_sub(1)).unwrap_or(&self.sftp)
    }

    fn more(&self) -> &[Arc<Sftp>] {
        self.more.ready.get().map_or(&[], Vec::as_slice)
    }

    pub fn has_express(&self) -> bool {
        self.express.ready.get().is_some_and(|all| !lock(all).is_empty()) && !self.sftp.is_pinning()
    }

    pub fn express(&self) -> Option<Express> {
        let all = lock(self.express.ready.get().filter(|_| !self.sftp.is_pinning())?);
        all.get(self.express_turn.fetch_add(1, Relaxed).checked_rem(all.len())?).cloned()
    }

    /// Frees their sessions.
    pub fn dismiss_express(&self) {
        self.express.ready.get().iter().for_each(|all| lock(all).clear());
    }

    pub async fn list(
        &self,
        path: &str,
        expected: usize,
        watchdog: &Watchdog,
    ) -> Result<Vec<(String, Attrs)>> {
        if let Some(express) = self.express()
            && let Some(entries) = express.list(path, expected).await?
        {
            return Ok(entries);
        }
        self.sftp.read_directory(path, || watchdog.note_progress()).await
    }
}

fn start(
    fs: &Fs,
    need: Need,
    more: &Helpers<Vec<Arc<Sftp>>>,
    express: &Helpers<Mutex<Vec<Express>>>,
) {
    let (peer, elevation) = (fs.peer().clone(), fs.elevation.clone());
    match need {
        Need::Nothing => {}
        Need::Express => express.start(Box::pin(async move {
            Express::start(&peer, elevation.as_ref(), EXPRESS_SESSIONS).await.into()
        })),
        Need::Sessions(count) => {
            more.start(Box::pin(async move { Sftp::more(&peer, elevation.as_ref(), count).await }))
        }
    }
}

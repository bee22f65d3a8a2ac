//! `sshops edit`.

use std::path::Path;

use anyhow::Result;
use sshops::frontend::Optional;
use sshops::fs::{Fs, Write};
use sshops::{Error, ErrorKind};

use crate::args::Saving;
use crate::{Context, files};

pub async fn edit(context: &Context, fs: &Fs, path: &str, saving: Saving) -> Result<u8> {
    let old = match fs.read(path).await {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        old => Some(old?),
    };
    let before = old.as_ref().map_or(&[][..], |old| old.bytes());
    let directory = tempfile::Builder::new()
        .prefix("sshops-edit-")
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()?;
    // The same name, so that the editor knows the file's type.
    let copy = directory.path().join(Path::new(path).file_name().unwrap_or("file".as_ref()));
    std::fs::write(&copy, before)?;

    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let editor = format!("{} \"$1\"", editor.as_deref().unwrap_or("vi"));
    // Ctrl-C is the editor's own key, and from here on nothing may lose the text.
    context.handles_interrupt.set(true);
    let status =
        tokio::process::Command::new("sh").args(["-c", &editor, "sh"]).arg(&copy).status().await?;
    let after = std::fs::read(&copy)?;
    let changed = after != before;
    let save = async {
        if !status.success() {
            return Err(Error::new(
                ErrorKind::CommandFailed,
                format!("the editor failed ({status}), so nothing was saved"),
            ));
        }
        if old.is_none() && !changed {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("{path:?} does not exist, and nothing was typed, so it was not created"),
            ));
        }
        if old.is_none() && fs.read(path).limit(1).await.is_ok() {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{path:?} was created meanwhile, so nothing was saved"),
            ));
        }
        saving.apply(fs.write(path, after)).with(old.as_ref(), Write::if_unchanged).await
    };
    match save.await {
        Ok(written) => files::show_written(context, &written),
        Err(error) if changed => {
            let _ = directory.keep();
            Err(Error::new(
                error.kind(),
                format!("{error}\nYour text is kept in {}", copy.display()),
            )
            .into())
        }
        Err(error) => Err(error.into()),
    }
}

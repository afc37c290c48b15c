//! The `snapshot` command, which saves the cluster without its secrets.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use clap::Args;
use flate2::{Compression, write::GzEncoder};

use super::{context::Context, progress::Spinner, stderr::note};
use crate::{
    model::*,
    source::{
        api, demo,
        files::snapshot::{self, Header, Writer},
        now,
    },
};

#[derive(Args)]
pub struct SnapshotFlags {
    /// Where to write, gzipped if the name ends in .gz [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
}

pub async fn run(context: &Context, flags: SnapshotFlags) -> Result<()> {
    let io_error = |error: &anyhow::Error| error.downcast_ref::<io::Error>().map(io::Error::kind);
    let Some(path) = flags.file.filter(|path| path != Path::new("-")) else {
        let written = write(context, BufWriter::new(io::stdout())).await.and_then(|mut out| Ok(out.flush()?));
        return match written {
            Err(error) if io_error(&error) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
            result => result,
        };
    };
    // Write to a temporary file and rename it, so that a failure leaves an earlier snapshot of that name intact.
    // A symbolic link is followed first. A device or a pipe is written in place, since the rename would replace it.
    let is_compressed = path.extension().is_some_and(|extension| extension == "gz");
    let path = if path.is_file() && !path.starts_with("/dev") { path.canonicalize()? } else { path };
    let in_place = path.symlink_metadata().is_ok_and(|existing| !existing.is_file());
    let draft = if in_place { path.clone() } else { path.with_added_extension(format!("{}.part", std::process::id())) };
    let written = async {
        let file = BufWriter::new(File::create(&draft)?);
        if is_compressed {
            write(context, GzEncoder::new(file, Compression::default())).await?.finish()?.flush()?;
        } else {
            write(context, file).await?.flush()?;
        }
        if !in_place {
            fs::rename(&draft, &path)?;
        }
        anyhow::Ok(())
    };
    written.await.map_err(|error| {
        if !in_place {
            fs::remove_file(&draft).ok();
        }
        if io_error(&error).is_some() { anyhow!("cannot write {} ({error})", path.display()) } else { error }
    })
}

async fn write<W: Write>(context: &Context, out: W) -> Result<W> {
    let source = &context.source;
    let (templates, api) = (source.pool_templates()?, source.connect().await?);
    let mut writer = Writer::new(out)?;
    let (header, notes) = match api {
        Some(api) => {
            let spinner = Spinner::start();
            let mut listed = api::list_all(&api, &|kind, objects| spinner.update(kind, objects), |kind, json| {
                writer.add(kind, json)
            })
            .await?;
            match api::pod_warnings(&api, writer.failing_pods()).await {
                Ok(events) => {
                    for event in &events {
                        writer.add(Kind::Event, &event[..])?;
                    }
                }
                Err(error) => listed.notes.push(format!("the pods' events are left out: {error}")),
            }
            (Header::new(now(), listed.minor, &listed.kinds, false), listed.notes)
        }
        None if source.demo => {
            for (kind, object) in demo::objects() {
                writer.add(kind, object.to_string().as_bytes())?;
            }
            (Header::new(demo::NOW, Some(demo::MINOR), Kind::ALL, true), vec![])
        }
        None => {
            let contents = snapshot::read(&source.snapshot, &mut |kind, json| writer.add(kind, json))?;
            let time = contents.captured_at.unwrap_or(writer.latest());
            (Header::new(time, contents.server_minor, &Vec::from_iter(contents.kinds), contents.demo), contents.notes)
        }
    };
    for text in notes.iter() {
        note(&format!("note: {text}"));
    }
    for template in &templates.items {
        writer.add(Kind::PoolTemplate, template.json.to_string().as_bytes())?;
    }
    writer.finish(&header)
}

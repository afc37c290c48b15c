//! Refuses a repeatable flag that is given both before and after the command.
//!
//! clap keeps only the later values, so `--snapshot a report --snapshot b` would silently leave out `a`, and could
//! report that all is well.

use anyhow::{Result, bail};
use clap::{ArgAction, Command, parser::ValueSource};

/// Makes every flag non-global, so that the matches of each command level hold only what was written at that level.
fn without_global_flags(command: Command) -> Command {
    command.mut_args(|flag| flag.global(false)).mut_subcommands(without_global_flags)
}

/// Fails if a repeatable shared flag is given at more than one level of the command line. Every subcommand of
/// `definition` must have its own copy of the shared flags, as `help::customise` arranges.
pub fn ensure_no_values_are_dropped(definition: Command) -> Result<()> {
    let matches = without_global_flags(definition.clone()).try_get_matches()?;
    let levels = || std::iter::successors(Some(&matches), |level| Some(level.subcommand()?.1));
    let shared = definition.get_arguments().filter(|flag| flag.is_global_set());
    for flag in shared.filter(|flag| matches!(flag.get_action(), ArgAction::Append)) {
        let is_given =
            |level: &&clap::ArgMatches| level.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
        if levels().filter(is_given).count() > 1 {
            let name = flag.get_long().unwrap_or_default();
            bail!("--{name} stands both before and after the command; give all of them on one side");
        }
    }
    Ok(())
}

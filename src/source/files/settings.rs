//! Reads a small settings file that holds one YAML document.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::{
    document::documents,
    input::{Input, MIB},
    yaml,
};

pub fn settings(path: &Path) -> Result<Value> {
    let mut input = Input::open(path)?;
    read(&mut input).map_err(|error| anyhow!("{}: {error}", input.name))
}

fn read(input: &mut Input) -> Result<Value> {
    let converted = yaml::to_json(&input.text(MIB, "a settings file")?)?;
    if let Some(repeated) = converted.repeated_key {
        bail!("{repeated}; keep one");
    }
    let mut documents = documents(&converted.json);
    let Some(only) = documents.next() else { return Ok(Value::Null) };
    ensure!(documents.next().is_none(), "it holds more than one YAML document");
    Ok(serde_json::from_str(only?.get())?)
}

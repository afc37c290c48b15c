//! Parses the values of flags.

use std::time::Duration;

use super::stderr::note;
use crate::{model::*, source::files::likely_mistake};

pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" {
        Some(Duration::ZERO)
    } else {
        text.parse::<jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok())
    };
    parsed
        .filter(|duration| duration.as_secs() <= 366 * 86_400)
        .ok_or("write a duration of up to a year, such as 30s, 5m or 1h30m".into())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    let parsed = duration(text)?;
    if parsed.as_millis() < 100 { Err("it must be at least 100ms".into()) } else { Ok(parsed) }
}

pub fn ratio(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|ratio: &f64| ratio.is_finite() && *ratio >= 0.0).ok_or("write a ratio such as 0.2".into())
}

/// Parses requests such as `cpu=500m,memory=1Gi`, and warns on standard error of an amount that looks mistyped.
pub fn requests(text: &str) -> Result<Quantities, String> {
    let pair = |pair: &str| {
        let (name, amount) = pair.trim().split_once('=').ok_or("write it as cpu=500m,memory=1Gi")?;
        let native = [CPU, MEMORY, "ephemeral-storage"];
        if !native.contains(&name) && !name.contains('/') && !name.starts_with("hugepages-") {
            let meant = closest(name, native).or(native.into_iter().find(|known| known.starts_with(name)));
            return Err(format!(
                "{name:?} is no resource that a pod can request; try {}",
                meant.unwrap_or("cpu or memory")
            ));
        }
        let quantity = amount.parse().map_err(|error| format!("{name}: {error}"))?;
        if let Some(slip) = likely_mistake(name, amount, quantity) {
            note(&format!("warning: {name}: {slip}"));
        }
        Ok((name.into(), quantity))
    };
    text.split(',').map(pair).collect()
}

/// Parses a node's allocatable, such as `cpu=4,memory=16Gi,pods=58`. `pods` defaults to 110, as in the kubelet.
pub fn allocatable(text: &str) -> Result<Quantities, String> {
    let (pods, others): (Vec<_>, Vec<_>) = text.split(',').partition(|pair| pair.trim().starts_with("pods="));
    let mut allocatable = requests(&others.join(","))?;
    let pods: u32 = match pods.last().and_then(|pair| pair.split_once('=')) {
        Some((_, pods)) => {
            pods.trim().parse().ok().filter(|pods| *pods > 0).ok_or("pods: write a count such as 110")?
        }
        None => 110,
    };
    allocatable.insert(PODS.into(), Quantity(i128::from(pods) * 1000));
    node_size(&allocatable)?;
    Ok(allocatable)
}

pub fn node_size(allocatable: &Quantities) -> Result<Resources, &'static str> {
    let size = Resources::rounded(allocatable);
    if size.cpu == 0 || size.memory == 0 {
        Err("give both cpu and memory, such as cpu=4,memory=16Gi")
    } else {
        Ok(size)
    }
}

/// Parses a label selector as kubectl's `--selector` does: `app=db,tier!=cache`, `tier in (a,b)`, `critical` or
/// `!canary`.
pub fn selector(text: &str) -> Result<Selector, String> {
    // A comma separates requirements, except inside the parentheses of a set.
    let mut in_set = false;
    let is_separator = |c: char| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    };
    let requirements: Option<Vec<_>> = text.split(is_separator).map(|part| requirement(part.trim())).collect();
    requirements.map(Selector).ok_or("write a label selector, such as app=db,tier!=cache or 'tier in (a,b)'".into())
}

fn requirement(text: &str) -> Option<Requirement> {
    let (key, operator, values) =
        if let Some((head, set)) = text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            match head.trim_end().rsplit_once(' ')? {
                (key, "in") => (key, Operator::In, set.split(',').collect()),
                (key, "notin") => (key, Operator::NotIn, set.split(',').collect()),
                _ => return None,
            }
        } else if let Some((key, value)) = text.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            (key, Operator::In, vec![value])
        } else if let Some(key) = text.strip_prefix('!') {
            (key, Operator::DoesNotExist, Vec::new())
        } else {
            (text, Operator::Exists, Vec::new())
        };
    let (key, values) = (key.trim(), values.into_iter().map(|value| value.trim().into()).collect());
    let is_key = !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    Some(Requirement { key: key.into(), operator, values }).filter(|requirement| is_key && requirement.is_valid())
}

pub fn alert_label(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(_, value)| !value.is_empty()).ok_or("write it as cluster=NAME")?;
    if ["alertname", "severity", "namespace", "daemonset", "reason", "nodepool"].contains(&name) {
        return Err(format!("the exporter sets {name} itself"));
    }
    let valid =
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !valid {
        return Err("a label's name consists of letters, digits and underscores".into());
    }
    Ok((name.into(), value.into()))
}

pub fn telemetry_path(text: &str) -> Result<String, String> {
    match text {
        _ if crate::web::FIXED_PATHS.contains(&text) => Err("another page has that path".into()),
        _ if !text.starts_with('/') => Err("it must start with a slash".into()),
        _ => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_read_as_kubectl_reads_them() {
        let read = |text| selector(text).map(|selector| all_of(selector.0));
        assert_eq!(read("app=db, tier != cache,a==b").unwrap(), "app In [db], tier NotIn [cache], a In [b]");
        assert_eq!(read("tier in (a, b),x.io/y,!z").unwrap(), "tier In [a, b], x.io/y Exists, z DoesNotExist");
        for mistyped in ["", "app=db,", "app: db", "app=a b", "tier within (a)", "tier in (a", "=db"] {
            assert!(read(mistyped).is_err(), "{mistyped}");
        }
    }
}

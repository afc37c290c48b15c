//! Markdown tables, printed row by row so that a run that fails keeps what it measured.

use std::time::Duration;

pub fn heading(title: &str) {
    println!("\n### {title}\n\n| Figure | Measured | Goal | |\n|---|--:|--:|---|");
}

/// A figure without a goal.
pub fn note(figure: &str, value: f64, unit: &str) {
    println!("| {figure} | {} | | |", quantity(value, unit));
}

pub fn at_most(figure: &str, value: f64, limit: f64, unit: &str) {
    let verdict = if value <= limit { "met" } else { "**missed**" };
    println!("| {figure} | {} | ≤ {} | {verdict} |", quantity(value, unit), quantity(limit, unit));
}

/// A time that had not ended after `waited`. It is missed with or without a goal.
pub fn gave_up(figure: &str, waited: Duration, limit_seconds: Option<f64>) {
    let goal = match limit_seconds {
        Some(limit) => format!("≤ {}", quantity(limit, "s")),
        None => String::new(),
    };
    println!("| {figure} | over {} | {goal} | **missed** |", quantity(waited.as_secs_f64(), "s"));
}

/// Three significant digits, but every whole one.
fn quantity(value: f64, unit: &str) -> String {
    let decimals = (2.0 - value.abs().log10().floor()).clamp(0.0, 4.0);
    let scale = 10_f64.powf(decimals);
    format!("{} {unit}", (value * scale).round() / scale).trim_end().to_owned()
}

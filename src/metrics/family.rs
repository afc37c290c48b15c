//! A metric's declaration, and its encoding through prometheus-client.

use std::{borrow::Cow, fmt};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet},
    metrics::MetricType,
};

use crate::{model::*, present::labels::identifier};

/// The declaration of one metric, with the function that writes its series for a `T`.
pub struct Family<T> {
    /// The metric is a counter if its name ends in `_total`, and a gauge otherwise.
    pub name: &'static str,
    /// The label names, separated by spaces.
    pub labels: &'static str,
    pub help: &'static str,
    pub series: fn(&T, &mut Series),
}

impl<T> Family<T> {
    pub fn kind(&self) -> MetricType {
        if self.name.ends_with("_total") { MetricType::Counter } else { MetricType::Gauge }
    }

    /// Writes the metric's `HELP` and `TYPE` lines once, followed by all the series that `emit` adds.
    pub fn encode(&self, encoder: &mut DescriptorEncoder, emit: impl FnOnce(&mut Series)) -> fmt::Result {
        let name = self.name.strip_suffix("_total").unwrap_or(self.name);
        let mut series = Series {
            encoder: encoder.encode_descriptor(name, self.help, None, self.kind())?,
            is_counter: name != self.name,
            names: self.labels.split_whitespace().collect(),
            leading: Vec::new(),
            result: Ok(()),
        };
        emit(&mut series);
        series.result
    }
}

/// Writes the series of one metric. Label values must be given in the order of [`Family::labels`].
pub struct Series<'a> {
    encoder: MetricEncoder<'a>,
    is_counter: bool,
    names: Vec<&'static str>,
    leading: Vec<Text>,
    result: fmt::Result,
}

impl Series<'_> {
    /// Sets the values of the first labels, such as `namespace` and `daemonset`, for all the series that follow.
    pub fn set_leading_labels<const N: usize>(&mut self, leading: [&Text; N]) {
        self.leading.clear();
        self.leading.extend(leading.into_iter().cloned());
    }

    pub fn put(&mut self, values: &[&str], value: f64) {
        self.put_with(values, &[], value);
    }

    pub fn count(&mut self, values: &[&str], count: usize) {
        self.put(values, count as f64);
    }

    pub fn flag(&mut self, values: &[&str], set: bool) {
        self.count(values, set.into());
    }

    /// Writes one series. `extra` holds the names and values of labels that the family does not declare.
    pub fn put_with(&mut self, values: &[&str], extra: &[(&str, &str)], value: f64) {
        debug_assert_eq!(self.names.len(), self.leading.len() + values.len(), "{:?}", self.names);
        let values = self.leading.iter().map(|value| &**value).chain(values.iter().copied());
        let labels: Vec<_> = self.names.iter().copied().zip(values).chain(extra.iter().copied()).collect();
        let is_counter = self.is_counter;
        let write = |encoder: &mut MetricEncoder| {
            if is_counter {
                encoder.encode_counter::<NoLabelSet, _, f64>(&value, None)
            } else if value.fract() == 0.0 && value.abs() < 1e18 {
                // Whole numbers are written without a fraction or an exponent.
                encoder.encode_gauge(&(value as i64))
            } else {
                encoder.encode_gauge(&value)
            }
        };
        self.result = self.result.and_then(|()| {
            if labels.is_empty() { write(&mut self.encoder) } else { write(&mut self.encoder.encode_family(&labels)?) }
        });
    }

    /// Writes one series for each amount, in its base unit. The labels `resource` and `unit` follow those of `values`.
    pub fn amounts<'r>(&mut self, values: &[&str], amounts: impl IntoIterator<Item = Amount<'r>>) {
        self.by_resource(values, amounts.into_iter().map(|amount| (amount.0, amount.in_base_unit())));
    }

    pub fn by_resource<'r>(&mut self, values: &[&str], figures: impl IntoIterator<Item = (&'r str, f64)>) {
        let mut written = smallvec::SmallVec::<[Cow<str>; 4]>::new();
        for (resource, figure) in figures {
            let name = identifier(resource);
            // Different resources can get the same label value: `a.io/b` and `a-io/b` both become `a_io_b`. Write only
            // the first, since a duplicate series would spoil the whole scrape.
            if !written.contains(&name) {
                let bytes = Amount(resource, 0).is_bytes();
                let unit = if resource == CPU {
                    "core"
                } else if bytes {
                    "byte"
                } else {
                    "integer"
                };
                self.put(&[values, &[&name, unit]].concat(), figure);
                written.push(name);
            }
        }
    }
}

/// Adapts a closure to prometheus-client's `Collector`.
pub struct Collect<F>(pub F);

impl<F> fmt::Debug for Collect<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Collect")
    }
}

impl<F: Fn(&mut DescriptorEncoder) -> fmt::Result + Send + Sync + 'static> Collector for Collect<F> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        self.0(&mut encoder)
    }
}

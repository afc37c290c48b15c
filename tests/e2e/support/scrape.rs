//! Metrics in the Prometheus text format.

use std::collections::BTreeMap;

/// Labels that a series must have. It may have more.
pub type Matchers<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

impl Series {
    /// Empty if there is no such label.
    pub fn label(&self, name: &str) -> &str {
        self.labels.get(name).map_or("", String::as_str)
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
        let mut labels = BTreeMap::new();
        while let Some((label, quoted)) = rest.strip_prefix(['{', ',']).and_then(|rest| rest.split_once("=\"")) {
            let (mut value, mut chars) = (String::new(), quoted.chars());
            loop {
                match chars.next()? {
                    '"' => break,
                    '\\' => value.push(chars.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
                    plain => value.push(plain),
                }
            }
            labels.insert(label.to_owned(), value);
            rest = chars.as_str();
        }
        Some(Self { name: name.to_owned(), labels, value: rest.split(' ').nth(1)?.parse().ok()? })
    }
}

#[derive(Clone, Debug)]
pub struct Scrape {
    pub all: Vec<Series>,
}

impl Scrape {
    pub fn parse(text: &str) -> Self {
        let samples = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self {
            all: samples.map(|line| Series::parse(line).unwrap_or_else(|| panic!("not a sample: {line}"))).collect(),
        }
    }

    pub fn series(&self, name: &str, matchers: Matchers) -> Vec<&Series> {
        let matches = |series: &Series| matchers.iter().all(|(label, value)| series.label(label) == *value);
        self.all.iter().filter(|series| series.name == name && matches(series)).collect()
    }

    /// The value of the one matching series. Panics if there are several.
    #[track_caller]
    pub fn value(&self, name: &str, matchers: Matchers) -> Option<f64> {
        let found = self.series(name, matchers);
        assert!(found.len() <= 1, "several series match {name} {matchers:?}: {found:#?}");
        found.first().map(|series| series.value)
    }

    pub fn sum(&self, name: &str, matchers: Matchers) -> f64 {
        self.series(name, matchers).iter().map(|series| series.value).sum()
    }

    /// `sum_by` as text, such as `create=100,update=3`.
    pub fn breakdown(&self, label: &str, name: &str, matchers: Matchers) -> String {
        let sums = self.sum_by(label, name, matchers);
        sums.iter().map(|(value, sum)| format!("{value}={sum}")).collect::<Vec<_>>().join(",")
    }

    /// The sums that are not zero, by the value of `label`.
    pub fn sum_by(&self, label: &str, name: &str, matchers: Matchers) -> BTreeMap<String, f64> {
        let mut sums = BTreeMap::new();
        for series in self.series(name, matchers) {
            *sums.entry(series.label(label).to_owned()).or_insert(0.0) += series.value;
        }
        sums.retain(|_, sum| *sum != 0.0);
        sums
    }

    /// The series that depend on the cluster's present state alone.
    pub fn figures(self) -> Vec<Series> {
        let depends_on_the_process =
            |name: &str| ["_exporter_", "_starts_", "_total", "_timestamp_"].iter().any(|part| name.contains(part));
        let wanted = |series: &Series| series.name.starts_with("daemonset_") && !depends_on_the_process(&series.name);
        self.all.into_iter().filter(wanted).collect()
    }
}

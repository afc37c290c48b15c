//! Compiles and evaluates the CEL expression of a device selector.
//!
//! Mirrors `cel/compile.go` in k8s.io/dynamic-resource-allocation, with the comparisons of quantities and versions.
//! An expression that needs more of Kubernetes' CEL libraries fails here, which makes its verdict unknown.

use std::{cmp::Ordering, collections::HashMap, sync::Arc, thread};

use cel::{Context, Env, ExecutionError, Value, extractors::This, objects::Opaque, parser::Expression};

use super::{cost, regexes::Regexes};
use crate::model::{Attribute, Device, Quantity, Text};

/// The longest expression that we parse, in bytes. Real selectors are a line or two.
const MAX_LENGTH: usize = 2048;
/// The deepest nesting that we parse. At the cel crate's default of 96, evaluation can overflow a thread's stack.
const MAX_DEPTH: u16 = 16;
/// The stack size of the thread that parses. On deeply nested input, the parser would overflow an ordinary stack before
/// it reaches its depth limit.
const PARSER_STACK: usize = 64 << 20;

fn functions(regexes: Arc<Regexes>) -> Context<'static, 'static> {
    let mut context = Context::default();
    let added = [
        context.add_function("matches", move |This(text): This<Arc<String>>, pattern: Arc<String>| {
            regexes.matches(&text, &pattern)
        }),
        context.add_function("quantity", |text: Arc<String>| Ordered::quantity(&text)),
        context.add_function("semver", |text: Arc<String>| Ordered::version(&text)),
        context.add_function("compareTo", |This(a): This<Value>, b: Value| compare(&a, &b).map(|order| order as i64)),
        context.add_function("isGreaterThan", |This(a): This<Value>, b: Value| compare(&a, &b).map(Ordering::is_gt)),
        context.add_function("isLessThan", |This(a): This<Value>, b: Value| compare(&a, &b).map(Ordering::is_lt)),
    ];
    debug_assert!(added.iter().all(Result::is_ok), "{added:?}");
    context
}

pub struct Program {
    expression: Expression,
    functions: Context<'static, 'static>,
    regexes: Arc<Regexes>,
}

impl Program {
    pub fn compile(expression: &str) -> Option<Program> {
        if expression.len() > MAX_LENGTH {
            return None;
        }
        let parse = || Env::stdlib().parser().max_recursion_depth(MAX_DEPTH).parse(expression).ok();
        let expression = thread::scope(|scope| {
            thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse).ok()?.join().ok()?
        })?;
        let regexes = Arc::<Regexes>::default();
        Some(Program { expression, functions: functions(regexes.clone()), regexes })
    }

    /// An upper bound on the cost of one evaluation. Check it first, since the cel crate cannot interrupt an
    /// evaluation.
    pub fn cost(&self) -> u64 {
        cost::of(&self.expression)
    }

    /// Whether the device matches. `None` if the expression fails, or its regular expressions could take more than
    /// `regex_steps` steps.
    pub fn matches(&self, device: &Device, regex_steps: u64) -> Option<bool> {
        self.regexes.allow(regex_steps);
        let mut scope = self.functions.new_inner_scope();
        scope.add_variable_from_value("device", as_value(device));
        match scope.resolve(&self.expression) {
            Ok(Value::Bool(matches)) => Some(matches),
            _ => None,
        }
    }
}

fn as_value(device: &Device) -> Value {
    let attributes = device.attributes.iter().filter_map(|(name, attribute)| {
        let value = match attribute {
            Attribute::Int(int) => Value::Int(*int),
            Attribute::Bool(bool) => Value::Bool(*bool),
            Attribute::String(text) => Value::from(&**text),
            Attribute::Version(text) => Ordered::version(text).ok()?,
        };
        Some((name, value))
    });
    let capacity = device.capacity.iter().map(|(name, amount)| (name, Ordered::Quantity(*amount).into_value()));
    let fields = HashMap::from([
        ("driver", Value::from(&*device.driver)),
        ("attributes", by_domain(&device.driver, attributes)),
        ("capacity", by_domain(&device.driver, capacity)),
    ]);
    fields.into()
}

/// Groups attributes or capacities by the domain in their names, as CEL sees them: `pci.io/lanes` becomes
/// `['pci.io'].lanes`. A name without a domain goes under the driver's name.
fn by_domain<'a>(driver: &'a str, values: impl Iterator<Item = (&'a Text, Value)>) -> Value {
    let mut domains = HashMap::<&str, HashMap<&str, Value>>::new();
    for (name, value) in values {
        let (domain, id) = name.split_once('/').unwrap_or((driver, name));
        domains.entry(domain).or_default().insert(id, value);
    }
    domains.into()
}

/// A CEL value that supports `compareTo`, `isGreaterThan` and `isLessThan`.
#[derive(Debug, PartialEq, Eq)]
enum Ordered {
    Quantity(Quantity),
    Version(semver::Version),
}

impl Opaque for Ordered {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.Ordered"
    }
}

impl Ordered {
    fn quantity(text: &str) -> Result<Value, ExecutionError> {
        let quantity = text.parse().map_err(|error| ExecutionError::function_error("quantity", error))?;
        Ok(Ordered::Quantity(quantity).into_value())
    }

    fn version(text: &str) -> Result<Value, ExecutionError> {
        let version = semver::Version::parse(text).map_err(|error| ExecutionError::function_error("semver", error))?;
        Ok(Ordered::Version(semver::Version { build: semver::BuildMetadata::EMPTY, ..version }).into_value())
    }

    fn into_value(self) -> Value {
        Value::Opaque(Arc::new(self))
    }

    fn of(value: &Value) -> Option<&Ordered> {
        if let Value::Opaque(opaque) = value { opaque.downcast_ref() } else { None }
    }
}

fn compare(a: &Value, b: &Value) -> Result<Ordering, ExecutionError> {
    match (Ordered::of(a), Ordered::of(b)) {
        (Some(Ordered::Quantity(a)), Some(Ordered::Quantity(b))) => Ok(a.cmp(b)),
        (Some(Ordered::Version(a)), Some(Ordered::Version(b))) => Ok(a.cmp(b)),
        _ => Err(ExecutionError::function_error("compareTo", "it takes two quantities or two versions")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expression_matches_or_does_not_or_fails() {
        let attributes = [
            ("model", Attribute::String("a100".into())),
            ("pci.io/lanes", Attribute::Int(16)),
            ("firmware", Attribute::Version("1.10.0+b7".into())),
        ];
        let device = Device {
            driver: "gpu.io".into(),
            attributes: attributes.map(|(name, value)| (name.into(), value)).into(),
            capacity: [("memory".into(), "40Gi".parse().unwrap())].into(),
            ..Device::default()
        };
        let longest_chain = format!("{}0 > 0", "1+".repeat(MAX_LENGTH / 2 - 3));
        for (expression, expected) in [
            ("device.driver == 'gpu.io' &&\n device.attributes['gpu.io'].model.startsWith('a')", Some(true)),
            ("device.attributes['pci.io'].lanes < 16", Some(false)),
            ("device.capacity['gpu.io'].memory.compareTo(quantity('40960Mi')) == 0", Some(true)),
            ("device.capacity['gpu.io'].memory.isGreaterThan(quantity('43G'))", Some(false)),
            ("device.attributes['gpu.io'].firmware.isLessThan(semver('1.9.0'))", Some(false)),
            ("device.attributes['gpu.io'].firmware == semver('1.10.0')", Some(true)),
            ("has(device.attributes['gpu.io'].colour)", Some(false)),
            ("device.attributes['gpu.io'].colour == 'red'", None),
            ("cel.bind(d, device.driver, d == 'gpu.io')", None),
            (r"device.attributes['gpu.io'].model.matches(r'^[\w-]{1,64}$')", Some(true)),
            ("matches(device.driver, '^nic')", Some(false)),
            (r"'é'.matches(r'\w')", Some(false)),
            ("device.driver.matches('^.{1,512}$')", Some(true)),
            ("[1,2,3,4,5,6,7,8,9].all(i, [1,2,3,4,5].all(j, !device.driver.matches('(?:.?){200}!')))", None),
            ("device.driver.matches('(')", None),
            ("device.driver.matches('(a{1000}){1000}')", None),
            ("device.driver", None),
            ("device.driver ==", None),
            ("", None),
            (&longest_chain, None),
            (&format!("{}true{}", "(".repeat(14), ")".repeat(14)), Some(true)),
            (&format!("{}0 > 0", "1+".repeat(14)), Some(true)),
            (&"(".repeat(MAX_LENGTH), None),
        ] {
            let matches = Program::compile(expression).and_then(|program| program.matches(&device, 100_000));
            assert_eq!(matches, expected, "{expression}");
        }
    }
}

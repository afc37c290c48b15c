//! Checks a manifest against the Kubernetes API's own types, so that a misspelt or misplaced field is reported rather
//! than read as absent.
//!
//! k8s-openapi tells its deserializer which fields each struct has. [`Checker`] is a deserializer over a JSON value
//! that uses those lists to find unknown fields, and knows the path to each.
//!
//! The generic methods of `Checker` are compiled once for each of over a hundred types. To keep the binary small, they
//! leave the work to functions that are not generic.

use std::cell::RefCell;

use k8s_openapi::api::{apps, core, node, scheduling};
use serde::{
    Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::{Error, Map, Value};

use crate::model::{Amount, CPU, Kind, MEMORY, Quantity, closest};

/// Fields that affect our predictions. One of these in the wrong place is an error, whereas any other unknown field
/// gets a warning, unless it looks like a misspelling.
const SIGNIFICANT_FIELDS: &[&str] = &[
    "resources",
    "requests",
    "limits",
    "cpu",
    "memory",
    "containers",
    "initContainers",
    "tolerations",
    "nodeSelector",
    "affinity",
    "nodeAffinity",
    "nodeSelectorTerms",
    "matchExpressions",
    "priorityClassName",
    "priorityClass",
    "runtimeClass",
    "runtimeClassName",
    "hostNetwork",
    "hostPort",
    "ports",
    "updateStrategy",
    "strategy",
    "rollingUpdate",
    "maxUnavailable",
    "maxSurge",
    "minReadySeconds",
    "template",
    "spec",
    "digest",
];

/// Returns a warning for a quantity that is valid but probably a mistake, such as `512m` of memory for `512Mi`.
pub fn likely_mistake(resource: &str, text: &str, quantity: Quantity) -> Option<String> {
    let (number, in_bytes) = (text.trim_end_matches(char::is_alphabetic), Amount(resource, 0).is_bytes());
    if in_bytes && text.ends_with('m') && quantity.0 < 1 << 30 {
        Some(format!("{text} is {number} thousandths of a byte; you probably mean {number}Mi"))
    } else if in_bytes && (1..1 << 26).contains(&quantity.0) && number == text {
        Some(format!("{text} is in bytes; you probably mean {text}Mi"))
    } else if resource == CPU && text.ends_with(['M', 'i']) {
        Some(format!("{text} is a great many cores; you probably mean {number}m"))
    } else {
        None
    }
}

/// Checks the object's fields. Returns the warnings, or else the first error, which starts with the path of its field.
pub fn check(kind: Kind, object: &Value) -> Result<Vec<String>, String> {
    match kind {
        Kind::DaemonSet => check_as::<apps::v1::DaemonSet>(object),
        Kind::PriorityClass => check_as::<scheduling::v1::PriorityClass>(object),
        Kind::RuntimeClass => check_as::<node::v1::RuntimeClass>(object),
        Kind::LimitRange => check_as::<core::v1::LimitRange>(object),
        Kind::Quota => check_as::<core::v1::ResourceQuota>(object),
        Kind::KarpenterPool => {
            let mut fields =
                object["spec"]["template"]["spec"].as_object().into_iter().flat_map(|fields| fields.keys());
            let misspelt = |field: &String| {
                let meant =
                    closest(field, ["taints", "startupTaints", "requirements"]).filter(|meant| meant != field)?;
                Some(format!("spec.template.spec.{field}: unknown field; write {meant}"))
            };
            fields.find_map(misspelt).map_or(Ok(vec![]), Err)
        }
        Kind::PoolTemplate => {
            let known = |field: &&String| matches!(&***field, "apiVersion" | "kind" | "metadata" | "spec" | "status");
            let unknown = object.as_object().into_iter().flat_map(|fields| fields.keys()).find(|field| !known(field));
            unknown.map_or(Ok(vec![]), |field| Err(format!("{field}: unknown field; settings go under \"spec\"")))
        }
        _ => Ok(vec![]),
    }
}

fn check_as<T: DeserializeOwned>(object: &Value) -> Result<Vec<String>, String> {
    let findings = RefCell::default();
    let result = T::deserialize(Checker { value: object, path: String::new(), findings: &findings });
    let Findings { warnings, failed_at } = findings.into_inner();
    result
        .map(|_| warnings)
        .map_err(|error| format!("{}: {error}", failed_at.unwrap_or_default().trim_start_matches('.')))
}

#[derive(Default)]
struct Findings {
    warnings: Vec<String>,
    /// The path of the field that caused the error. The innermost field sets it first, and its parents leave it alone.
    failed_at: Option<String>,
}

struct Checker<'a> {
    value: &'a Value,
    path: String,
    findings: &'a RefCell<Findings>,
}

impl<'a> Checker<'a> {
    fn child(&self, step: std::fmt::Arguments, value: &'a Value) -> Checker<'a> {
        Checker { value, path: format!("{}{step}", self.path), findings: self.findings }
    }

    fn items(&self, items: &'a [Value]) -> impl SeqAccess<'a, Error = Error> {
        SeqDeserializer::new(items.iter().enumerate().map(|(index, item)| self.child(format_args!("[{index}]"), item)))
    }

    fn fields(&self, fields: &'a Map<String, Value>) -> impl MapAccess<'a, Error = Error> {
        MapDeserializer::new(
            fields.iter().map(|(key, value)| (key.as_str(), self.child(format_args!(".{key}"), value))),
        )
    }

    fn located<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        if result.is_err() {
            self.note_failure();
        }
        result
    }

    fn note_failure(&self) {
        self.findings.borrow_mut().failed_at.get_or_insert_with(|| self.path.clone());
    }

    fn fail<T>(&self, message: impl std::fmt::Display) -> Result<T, Error> {
        self.located(Err(Error::custom(message)))
    }

    fn warn(&self, message: impl std::fmt::Display) {
        self.findings.borrow_mut().warnings.push(format!("{}: {message}", self.path.trim_start_matches('.')));
    }

    fn check_struct(&self, known: &[&'static str]) -> Result<&'a Map<String, Value>, Error> {
        let Value::Object(fields) = self.value else {
            return self.fail("must be a mapping of fields; check the indentation");
        };
        for (key, value) in fields.iter().filter(|(key, _)| !known.contains(&key.as_str())) {
            let field = self.child(format_args!(".{key}"), value);
            match closest(key, known.iter().copied()) {
                Some(meant) => return field.fail(format!("unknown field; did you mean {meant:?}?")),
                None if SIGNIFICANT_FIELDS.contains(&key.as_str()) => {
                    return field.fail("this field does not belong here; check its name and indentation");
                }
                None if key.starts_with("x-") || key.starts_with('.') => {}
                None => field.warn("unknown field, which we pass over"),
            }
        }
        Ok(fields)
    }

    fn check_quantity(&self) -> Result<(), Error> {
        let text = self.value.as_str().map_or_else(|| self.value.to_string(), String::from);
        let quantity: Quantity = text.parse().or_else(|error| self.fail(error))?;
        let (parent, resource) = ["requests", "limits"]
            .iter()
            .find_map(|side| self.path.rsplit_once(&format!(".resources.{side}.")))
            .unzip();
        let resource = resource.or(self.path.rsplit('.').next()).unwrap_or_default();
        if let Some(slip) = likely_mistake(resource, &text, quantity) {
            self.warn(slip);
        }
        let in_bytes = Amount(resource, 0).is_bytes();
        if parent.is_some() && resource != CPU && !in_bytes && !resource.contains('/') {
            let meant = closest(resource, [CPU, MEMORY, "ephemeral-storage"]);
            if meant.is_some() || !self.path.contains("volumeClaimTemplate") {
                let meant = meant.unwrap_or("cpu, memory or a name with a domain");
                return self.fail(format!("no such resource; write {meant}"));
            }
        }
        Ok(())
    }
}

impl<'de> IntoDeserializer<'de, Error> for Checker<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Checker<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.located(match self.value {
            Value::Array(items) => visitor.visit_seq(self.items(items)),
            Value::Object(fields) => visitor.visit_map(self.fields(fields)),
            // Passing these to `Value`'s own deserializer would compile every type a second time, for that
            // deserializer.
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => number.deserialize_any(visitor),
            Value::String(text) => visitor.visit_borrowed_str(text),
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Bool(_) | Value::Number(_) => self.fail("must be a string; put the value in quotes"),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Array(items) => self.located(visitor.visit_seq(self.items(items))),
            _ => self.fail("must be a list; start each entry with \"- \""),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        if name != "Quantity" {
            return self.located(visitor.visit_newtype_struct(self.value));
        }
        self.check_quantity()?;
        visitor.visit_newtype_struct("0".into_deserializer())
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let fields = self.check_struct(known)?;
        self.located(visitor.visit_map(self.fields(fields)))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct
        tuple tuple_struct map enum identifier
    }
}

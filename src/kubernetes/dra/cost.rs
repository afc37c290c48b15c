//! Bounds what a CEL expression costs, without running it.
//!
//! One number stands for both the steps of an evaluation and the size of its value, since every operation takes
//! about as long as its operands are large, and yields no more than they hold. Only loops multiply.

use cel::{
    common::ast::{EntryExpr, Expr, LiteralValue},
    parser::Expression,
};

/// The size of the variable `device`. Kubernetes allows a device 32 attributes and capacities in all.
const DEVICE_SIZE: u64 = 32;
const REGEX_MATCH_COST: u64 = 100;
const BYTES_IN_A_STEP: usize = 16;

/// The loop variables in scope, the innermost last, with the size of each.
type Variables<'e> = Vec<(&'e str, u64)>;

pub fn of(expression: &Expression) -> u64 {
    cost(expression, &mut vec![("device", DEVICE_SIZE)])
}

fn cost<'e>(expression: &'e Expression, variables: &mut Variables<'e>) -> u64 {
    let of_parts = match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => (text.inner().len() / BYTES_IN_A_STEP) as u64,
        Expr::Literal(LiteralValue::Bytes(bytes)) => (bytes.inner().len() / BYTES_IN_A_STEP) as u64,
        Expr::Literal(_) | Expr::Unspecified => 0,
        Expr::Ident(name) => variables.iter().rfind(|(known, _)| known == name).map_or(0, |(_, size)| *size),
        Expr::Select(select) => cost(&select.operand, variables),
        Expr::Call(call) => {
            let operands = total(call.target.as_deref().into_iter().chain(&call.args), variables);
            operands.saturating_add(if call.func_name == "matches" { REGEX_MATCH_COST } else { 0 })
        }
        Expr::List(list) => total(&list.elements, variables),
        Expr::Map(map) => {
            let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            });
            total(parts, variables)
        }
        // A valid selector never builds a struct, so one that does is treated as too costly to run.
        Expr::Struct(_) => u64::MAX,
        Expr::Comprehension(comprehension) => {
            let range = cost(&comprehension.iter_range, variables);
            // Only a list of literals has a known length. For any other range, its size is the upper bound of both the
            // number of elements and the size of each.
            let (rounds, element) = match &comprehension.iter_range.expr {
                Expr::List(list) if list.elements.iter().all(is_literal) => {
                    (list.elements.len() as u64, list.elements.iter().map(of).max().unwrap_or(0))
                }
                _ => (range, range),
            };
            variables.push((&comprehension.iter_var, element));
            let round = total([&comprehension.loop_cond, &comprehension.loop_step], variables);
            variables.pop();
            range.saturating_add(rounds.saturating_mul(round))
        }
    };
    of_parts.saturating_add(1)
}

fn is_literal(expression: &Expression) -> bool {
    matches!(expression.expr, Expr::Literal(_))
}

fn total<'e>(parts: impl IntoIterator<Item = &'e Expression>, variables: &mut Variables<'e>) -> u64 {
    parts.into_iter().fold(0, |sum, part| sum.saturating_add(cost(part, variables)))
}

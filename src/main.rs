mod analysis;
mod history;
mod model;
mod scheduling;
mod source;
fn main() {}

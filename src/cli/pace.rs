#[derive(clap::Subcommand)]
pub enum Mode {
    X,
}
pub async fn run(_: &super::Context, _: Mode) -> anyhow::Result<bool> {
    anyhow::bail!("x")
}

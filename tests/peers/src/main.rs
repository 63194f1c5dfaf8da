//! `peers ROW`: times one way of deciding the benchmark's calls. Each engine has the policy in two
//! forms: a rule for each tool, and one rule that looks the tool up in a table.

mod cedar;
mod rego;
mod rounds;

use anyhow::{Result, bail};

use rounds::Case;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TOOLS: usize = 40;

fn main() -> Result<()> {
    let cases = rounds::cases(TOOLS);
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "cedar" => serve(&cases, cedar::Cedar::rules()?.on_text()),
        "cedar-prebuilt" => serve(&cases, cedar::Cedar::rules()?.on_requests(&cases)?),
        "cedar-table" => serve(&cases, cedar::Cedar::table()?.on_text()),
        "regorus" => serve(&cases, rego::interpreted(rego::rules()?)),
        "regorus-vm" => serve(&cases, rego::compiled(rego::rules()?)?),
        "regorus-table" => serve(&cases, rego::interpreted(rego::table()?)),
        "regorus-table-vm" => serve(&cases, rego::compiled(rego::table()?)?),
        row => bail!("no row is named {row:?}"),
    }
    Ok(())
}

fn serve(cases: &[Case], mut allows: impl FnMut(&Case) -> Result<bool>) {
    rounds::serve(|| rounds::time(cases, |case| allows(case).expect("the engine failed")));
}

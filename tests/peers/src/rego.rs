//! Regorus, through its interpreter and through its virtual machine.

use anyhow::Result;
use regorus::languages::rego::compiler::Compiler;
use regorus::rvm::vm::RegoVM;
use regorus::{Engine, Value};
use serde_json::json;

use crate::TOOLS;
use crate::rounds::{Case, cap};

const RULE: &str = "data.gate.allow";

pub fn rules() -> Result<Engine> {
    let allow = |tool| {
        format!(
            r#"allow if {{
                input.tool == "tool_{tool}"
                input.args.currency in {{"usd", "eur"}}
                input.args.amount <= {}
            }}
            "#,
            cap(tool)
        )
    };
    engine(&String::from_iter((0..TOOLS).map(allow)))
}

pub fn table() -> Result<Engine> {
    let mut engine = engine(
        "allow if {
            tool := data.tools[input.tool]
            input.args.currency in tool.currencies
            input.args.amount <= tool.cap
        }",
    )?;
    let row =
        |tool| (format!("tool_{tool}"), json!({"currencies": ["usd", "eur"], "cap": cap(tool)}));
    let tools = serde_json::Map::from_iter((0..TOOLS).map(row));
    engine.add_data_json(&json!({"tools": tools}).to_string())?;
    Ok(engine)
}

fn engine(rules: &str) -> Result<Engine> {
    let mut engine = Engine::new();
    let policy = format!("package gate\n\ndefault allow := false\n\n{rules}");
    engine.add_policy("gate.rego".into(), policy)?;
    Ok(engine)
}

pub fn interpreted(mut engine: Engine) -> impl FnMut(&Case) -> Result<bool> {
    move |case| {
        engine.set_input(input(case)?);
        Ok(engine.eval_rule(RULE.into())? == Value::Bool(true))
    }
}

pub fn compiled(mut engine: Engine) -> Result<impl FnMut(&Case) -> Result<bool>> {
    let policy = engine.compile_with_entrypoint(&RULE.into())?;
    let mut machine = RegoVM::new();
    machine.load_program(Compiler::compile_from_policy(&policy, &[RULE])?);
    machine.set_data(engine.get_data())?;
    Ok(move |case: &Case| {
        machine.set_input(input(case)?);
        Ok(machine.execute()? == Value::Bool(true))
    })
}

fn input(case: &Case) -> Result<Value> {
    Value::from_json_str(&[r#"{"tool":""#, &case.tool, r#"","args":"#, &case.args, "}"].concat())
}

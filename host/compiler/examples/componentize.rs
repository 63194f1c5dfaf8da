//! Wraps a guest's core module as a component. `guest/rules/build` runs it.

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [module, component] = arguments.as_slice() else {
        return Err("usage: componentize MODULE COMPONENT".into());
    };
    let encoder = wit_component::ComponentEncoder::default().validate(true);
    Ok(fs::write(component, encoder.module(&fs::read(module)?)?.encode()?)?)
}

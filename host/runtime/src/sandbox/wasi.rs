//! Stand-ins for WASI, with nothing behind them.
//!
//! Toolchains link WASI into guests that never need it. Each such import is answered from its type
//! alone: a `result` fails, a list is empty, a number is zero and a handle leads nowhere. No code
//! here can open a file or a socket, or read the clock or the environment.

use wasmtime::component::types::{ComponentFunc, ComponentItem, Type};
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};
use wasmtime::{Result, StoreContextMut, bail, format_err};

use super::state::State;

/// Handles cost the host memory that the guest's limit does not count.
const HANDLE_LIMIT: u32 = 100_000;
const BUFFER_LIMIT: u64 = 65_536;

/// The type of every handle.
struct Nothing;

/// Defines whatever `component` imports from WASI.
pub(super) fn define(linker: &mut Linker<State>, component: &Component) -> Result<()> {
    let engine = linker.engine().clone();
    for (interface, import) in component.component_type().imports(&engine) {
        let ComponentItem::ComponentInstance(items) = import.ty else { continue };
        if !interface.starts_with("wasi:") {
            continue;
        }
        let mut instance = linker.instance(interface)?;
        for (name, item) in items.exports(&engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Nothing>(), |_, _| Ok(()))?
                }
                ComponentItem::ComponentFunc(_) => {
                    let function = name.to_owned();
                    instance.func_new(name, move |mut store, ty, params, results| {
                        answer(&mut store, &function, &ty, params, results)
                    })?;
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn answer(
    store: &mut StoreContextMut<'_, State>,
    function: &str,
    ty: &ComponentFunc,
    params: &[Val],
    results: &mut [Val],
) -> Result<()> {
    for param in params {
        release(store, param)?;
    }
    let special = match (function, params) {
        ("exit" | "exit-with-code", _) => bail!("it called `exit`"),
        ("get-random-bytes" | "get-insecure-random-bytes", [Val::U64(count)]) => {
            Some(Val::List(vec![Val::U8(0); *count.min(&BUFFER_LIMIT) as usize]))
        }
        // Everything is ready at once, so a sleep ends.
        ("poll", [Val::List(pollables)]) => {
            Some(Val::List((0..pollables.len() as u32).map(Val::U32).collect()))
        }
        ("[method]pollable.ready", _) => Some(Val::Bool(true)),
        // The only streams that can be had are the standard ones, which go to the log.
        ("[method]output-stream.check-write", _) => {
            Some(Val::Result(Ok(Some(Box::new(Val::U64(BUFFER_LIMIT))))))
        }
        ("[method]output-stream.flush" | "[method]output-stream.blocking-flush", _) => {
            Some(Val::Result(Ok(None)))
        }
        (
            "[method]output-stream.write" | "[method]output-stream.blocking-write-and-flush",
            [_, Val::List(bytes)],
        ) => {
            store.data_mut().print(
                bytes
                    .iter()
                    .filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None }),
            );
            Some(Val::Result(Ok(None)))
        }
        _ => None,
    };
    if let (Some(result), Some(ty)) = (results.first_mut(), ty.results().next()) {
        *result = special.map_or_else(|| nothing(store, &ty), Ok)?;
    }
    Ok(())
}

/// Lets go of the handles in a parameter, as the canonical ABI demands before returning.
fn release(store: &mut StoreContextMut<'_, State>, value: &Val) -> Result<()> {
    match value {
        Val::Resource(handle) => handle.resource_drop(&mut *store),
        Val::List(values) => values.iter().try_for_each(|value| release(store, value)),
        Val::Option(Some(value)) => release(store, value),
        _ => Ok(()),
    }
}

/// The emptiest value of a type.
fn nothing(store: &mut StoreContextMut<'_, State>, ty: &Type) -> Result<Val> {
    let mut boxed = |ty: Option<Type>| ty.map(|ty| nothing(store, &ty).map(Box::new)).transpose();
    let unknown = || format_err!("it called a WASI function that has no stand-in");
    Ok(match ty {
        Type::Bool => Val::Bool(false),
        Type::U8 => Val::U8(0),
        Type::U16 => Val::U16(0),
        Type::U32 => Val::U32(0),
        Type::U64 => Val::U64(0),
        Type::S32 => Val::S32(0),
        Type::S64 => Val::S64(0),
        Type::String => Val::String(String::new()),
        Type::List(_) => Val::List(Vec::new()),
        Type::Option(_) => Val::Option(None),
        Type::Flags(_) => Val::Flags(Vec::new()),
        Type::Result(result) => Val::Result(Err(boxed(result.err())?)),
        Type::Enum(cases) => {
            let denied = cases.names().find(|name| name.starts_with("access"));
            Val::Enum(denied.or(cases.names().next()).ok_or_else(unknown)?.into())
        }
        Type::Variant(variant) => {
            let case = variant.cases().min_by_key(|case| case.ty.is_some()).ok_or_else(unknown)?;
            Val::Variant(case.name.into(), boxed(case.ty)?)
        }
        Type::Tuple(tuple) => {
            Val::Tuple(tuple.types().map(|ty| nothing(store, &ty)).collect::<Result<_>>()?)
        }
        Type::Record(record) => {
            let fields =
                record.fields().map(|field| Ok((field.name.into(), nothing(store, &field.ty)?)));
            Val::Record(fields.collect::<Result<_>>()?)
        }
        Type::Own(_) => {
            store.data_mut().handles += 1;
            if store.data().handles > HANDLE_LIMIT {
                bail!("it asked for more than {HANDLE_LIMIT} WASI handles");
            }
            Val::Resource(Resource::<Nothing>::new_own(0).try_into_resource_any(store)?)
        }
        _ => return Err(unknown()),
    })
}

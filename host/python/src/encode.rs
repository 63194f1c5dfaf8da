//! Python values as JSON text. What JSON cannot carry exactly is an error.

use std::fmt::Write as _;

use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple, PyType};
use witgate_gateway::Limits;
use witgate_json::{Number, push_quoted};

/// The text, or why there is none. The reason never quotes a value.
///
/// Only an interruption, such as `KeyboardInterrupt`, is raised.
pub fn encode(value: &Bound<'_, PyAny>, limits: &Limits) -> PyResult<Result<String, String>> {
    let mut encoder = Encoder { text: String::with_capacity(128), limits, refused: None };
    let py = value.py();
    match encoder.value(value, 1) {
        Ok(()) => Ok(Ok(encoder.text)),
        Err(error) if !error.is_instance_of::<PyException>(py) => Err(error),
        Err(error) => Ok(Err(match encoder.refused {
            Some(why) => why,
            None => format!("reading a value raised {}", error.get_type(py).name()?),
        })),
    }
}

struct Encoder<'a> {
    text: String,
    limits: &'a Limits,
    refused: Option<String>,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Bound<'_, PyAny>, depth: usize) -> PyResult<()> {
        static DECIMAL: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        let py = value.py();
        if let Ok(text) = value.cast::<PyString>() {
            self.string(text)?;
        } else if value.is_none() {
            self.text.push_str("null");
        } else if let Ok(flag) = value.cast::<PyBool>() {
            self.text.push_str(if flag.is_true() { "true" } else { "false" });
        } else if value.is_instance_of::<PyInt>() {
            match value.extract::<i64>() {
                Ok(small) => _ = write!(self.text, "{small}"),
                Err(_) => self.number(&py.get_type::<PyInt>(), "__repr__", value)?,
            }
        } else if let Ok(float) = value.cast::<PyFloat>() {
            if !float.value().is_finite() {
                return self.refuse("JSON has no NaN or infinity");
            }
            let _ = write!(self.text, "{:?}", float.value());
        } else if let Ok(dict) = value.cast_exact::<PyDict>() {
            // A copy, since Python code that runs meanwhile could change the original.
            self.members(dict.copy()?.iter().map(Ok), depth)?;
        } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
            self.enclose(['[', ']'], value.try_iter()?, depth, |this, element| {
                this.value(&element, depth + 1)
            })?;
        } else if let Ok(mapping) = value.cast::<PyMapping>() {
            // By its own methods: a subclass of `dict` may keep its items elsewhere.
            let items = mapping.call_method0("items")?.try_iter()?;
            self.members(items.map(|item| item?.extract()), depth)?;
        } else {
            let decimal = DECIMAL.import(py, "decimal", "Decimal")?;
            if !value.is_instance(decimal)? {
                return self.refuse(format!("JSON has no {}", value.get_type().name()?));
            }
            self.number(decimal, "__str__", value)?;
        }
        if self.text.len() > self.limits.message_bytes {
            return self.refuse("it is larger than the limit `message_bytes`");
        }
        Ok(())
    }

    fn string(&mut self, text: &Bound<'_, PyString>) -> PyResult<()> {
        let Ok(text) = text.to_str() else { return self.refuse("a string has a lone surrogate") };
        push_quoted(&mut self.text, text);
        Ok(())
    }

    /// The base class spells it, whatever a subclass would print.
    fn number(
        &mut self,
        class: &Bound<'_, PyType>,
        method: &str,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let digits: String = class.call_method1(method, (value,))?.extract()?;
        if Number::parse(&digits).is_none() {
            return self.refuse("JSON has no NaN or infinity");
        }
        self.text.push_str(&digits);
        Ok(())
    }

    fn members<'py>(
        &mut self,
        members: impl Iterator<Item = PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)>>,
        depth: usize,
    ) -> PyResult<()> {
        self.enclose(['{', '}'], members, depth, |this, (key, value)| {
            let Ok(key) = key.cast::<PyString>() else {
                return this.refuse("a key is not a string");
            };
            this.string(key)?;
            this.text.push(':');
            this.value(&value, depth + 1)
        })
    }

    fn enclose<T>(
        &mut self,
        [open, close]: [char; 2],
        items: impl Iterator<Item = PyResult<T>>,
        depth: usize,
        write: impl Fn(&mut Self, T) -> PyResult<()>,
    ) -> PyResult<()> {
        if depth > self.limits.message_depth {
            return self.refuse("it is nested deeper than the limit `message_depth`");
        }
        self.text.push(open);
        for (place, item) in items.enumerate() {
            self.text.extend((place > 0).then_some(','));
            write(self, item?)?;
        }
        self.text.push(close);
        Ok(())
    }

    fn refuse(&mut self, why: impl Into<String>) -> PyResult<()> {
        self.refused = Some(why.into());
        Err(PyValueError::new_err(()))
    }
}

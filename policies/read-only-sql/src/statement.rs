//! Walks a statement, and accepts only the parts that are known to read.

use std::ops::ControlFlow::{self, Break, Continue};

use sqlparser::ast::{
    Expr, ObjectName, Query, Select, SetExpr, Statement, TableFactor, Visit, Visitor,
};

use crate::{FUNCTION, Refusal, UNPARSED, WRITE};

/// Built-in functions of PostgreSQL, MySQL and SQLite that change nothing.
const PURE: &str = include_str!("functions.txt");

pub(crate) fn check(statement: &Statement, functions: &[String]) -> Result<(), Refusal> {
    statement.visit(&mut ReadOnly { functions }).break_value().map_or(Ok(()), Err)
}

struct ReadOnly<'a> {
    functions: &'a [String],
}

impl ReadOnly<'_> {
    /// A quoted or qualified name keeps its quotes and dots, and so is no built-in.
    fn function(&self, name: &ObjectName) -> ControlFlow<Refusal> {
        let name = name.to_string();
        let mut known = PURE.split_whitespace().chain(self.functions.iter().map(String::as_str));
        unless(known.any(|known| known.eq_ignore_ascii_case(&name)), FUNCTION)
    }
}

fn unless(fine: bool, refusal: Refusal) -> ControlFlow<Refusal> {
    if fine { Continue(()) } else { Break(refusal) }
}

impl Visitor for ReadOnly<'_> {
    type Break = Refusal;

    /// This also sees the statements inside `EXPLAIN` and `WITH`.
    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<Refusal> {
        let reads = matches!(
            statement,
            Statement::Query(_)
                | Statement::Explain { .. }
                | Statement::ExplainTable { .. }
                | Statement::ShowColumns { .. }
                | Statement::ShowCreate { .. }
                | Statement::ShowDatabases { .. }
                | Statement::ShowSchemas { .. }
                | Statement::ShowTables { .. }
                | Statement::ShowViews { .. }
        );
        unless(reads, WRITE)
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Refusal> {
        unless(query.locks.is_empty() && query.pipe_operators.is_empty(), WRITE)?;
        body(&query.body)
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Refusal> {
        unless(select.into.is_none(), WRITE)
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<Refusal> {
        match table {
            TableFactor::Table { name, args: Some(_), .. } | TableFactor::Function { name, .. } => {
                self.function(name)
            }
            _ => Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Refusal> {
        match expr {
            Expr::Function(function) => self.function(&function.name),
            _ => Continue(()),
        }
    }
}

fn body(set: &SetExpr) -> ControlFlow<Refusal> {
    match set {
        SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => Continue(()),
        SetExpr::SetOperation { left, right, .. } => {
            body(left)?;
            body(right)
        }
        // The parser skips tokens after `TABLE name` without reading them.
        SetExpr::Table(_) => Break(UNPARSED),
        _ => Break(WRITE),
    }
}

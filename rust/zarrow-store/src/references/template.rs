//! The part of Jinja that reference files use: `{{ ... }}` holding names, calls of templates,
//! integer arithmetic and number formatting. It has no loops, and its output is bounded.

use std::collections::HashMap;

use crate::{Error, Result, bail, error};

const LONGEST_TEXT: usize = 16 << 10;
const DEEPEST: usize = 32;
/// Operands in one rendering, which bounds templates that call each other.
const MOST_STEPS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Number(i64),
    Text(String),
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => f.write_str(text),
        }
    }
}

pub type Templates = HashMap<String, String>;
pub type Variables<'a> = [(&'a str, Value)];

pub fn render(text: &str, templates: &Templates, variables: &Variables) -> Result<String> {
    Parser {
        rest: text,
        templates,
        variables,
        depth: 0,
        steps: &mut 0,
    }
    .text()
}

fn unsupported(what: &str) -> Error {
    error!(Unsupported, "a template uses {what}, which isn't supported")
}

fn bounded(text: String) -> Result<String> {
    if text.len() > LONGEST_TEXT {
        bail!(Metadata, "a template grows past {LONGEST_TEXT} bytes");
    }
    Ok(text)
}

/// Fills the one field of `pattern`, which `open` starts and one of `close` ends.
fn format(pattern: &Value, open: char, close: &[char], value: &Value) -> Result<Value> {
    let pattern = pattern.to_string();
    let field = pattern
        .split_once(open)
        .and_then(|(before, rest)| Some((before, rest.split_once(close)?)));
    let Some((before, (width, after))) = field.filter(|(_, (_, after))| !after.contains(open))
    else {
        return Err(unsupported("a format without exactly one field"));
    };
    let width = width.trim_start_matches(':').trim_end_matches('d');
    let zeros = width.starts_with('0');
    let width = if width.is_empty() {
        Ok(0)
    } else {
        width.parse::<u8>().map(usize::from)
    };
    Ok(Value::Text(bounded(match (value, width) {
        (Value::Number(number), Ok(width)) if zeros => format!("{before}{number:0width$}{after}"),
        (Value::Number(number), Ok(width)) => format!("{before}{number:width$}{after}"),
        (Value::Text(text), Ok(0)) => format!("{before}{text}{after}"),
        _ => return Err(unsupported("a format other than a number's width")),
    })?))
}

fn apply(operator: &str, left: &Value, right: &Value) -> Result<Value> {
    let number = match (operator, left, right) {
        ("~", ..) | ("+", Value::Text(_), Value::Text(_)) => {
            return bounded(format!("{left}{right}")).map(Value::Text);
        }
        ("%", Value::Text(_), _) => return format(left, '%', &['d', 'i', 's'], right),
        ("+", Value::Number(a), Value::Number(b)) => a.checked_add(*b),
        ("-", Value::Number(a), Value::Number(b)) => a.checked_sub(*b),
        ("*", Value::Number(a), Value::Number(b)) => a.checked_mul(*b),
        ("//", Value::Number(a), Value::Number(b @ 1..)) => a.checked_div_euclid(*b),
        ("%", Value::Number(a), Value::Number(b @ 1..)) => a.checked_rem_euclid(*b),
        _ => return Err(unsupported(&format!("'{operator}' on these values"))),
    };
    number
        .map(Value::Number)
        .ok_or_else(|| error!(Metadata, "a template's arithmetic overflows"))
}

/// Evaluates as it parses.
struct Parser<'a, 'steps> {
    rest: &'a str,
    templates: &'a Templates,
    variables: &'a Variables<'a>,
    depth: usize,
    steps: &'steps mut usize,
}

impl<'a> Parser<'a, '_> {
    fn text(&mut self) -> Result<String> {
        if self.rest.contains("{%") && self.rest.contains("%}") {
            return Err(unsupported("a {% statement %}"));
        }
        let mut text = String::new();
        while let Some((before, rest)) = self.rest.split_once("{{") {
            self.rest = rest;
            let value = self.expression(0)?;
            self.expect("}}")?;
            text = bounded(format!("{text}{before}{value}"))?;
        }
        Ok(text + self.rest)
    }

    fn accept(&mut self, token: &str) -> bool {
        self.rest
            .trim_start()
            .strip_prefix(token)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.accept(token) {
            Ok(())
        } else {
            Err(unsupported(&format!(
                "something else where '{token}' was expected"
            )))
        }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) = rest.split_at(
            rest.find(|c: char| !c.is_alphanumeric() && c != '_')
                .unwrap_or(rest.len()),
        );
        word
    }

    fn expression(&mut self, level: usize) -> Result<Value> {
        const LEVELS: [&[&str]; 3] = [&["+", "-"], &["~"], &["*", "//", "%"]];
        let Some(operators) = LEVELS.get(level) else {
            return self.formatted();
        };
        let mut value = self.expression(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.accept(operator)) {
            value = apply(operator, &value, &self.expression(level + 1)?)?;
        }
        Ok(value)
    }

    /// An operand, and the formatting that follows it.
    fn formatted(&mut self) -> Result<Value> {
        self.depth += 1;
        *self.steps += 1;
        if self.depth > DEEPEST || *self.steps > MOST_STEPS {
            bail!(Metadata, "a template is nested too deeply, or calls itself");
        }
        let mut value = self.operand()?;
        loop {
            let (open, close): (_, &[char]) = if self.accept("|") {
                ('%', &['d', 'i', 's'])
            } else if self.accept(".") {
                ('{', &['}'])
            } else {
                self.depth -= 1;
                return Ok(value);
            };
            self.expect("format")?;
            self.expect("(")?;
            value = format(&value, open, close, &self.expression(0)?)?;
            self.expect(")")?;
        }
    }

    fn operand(&mut self) -> Result<Value> {
        if self.accept("(") {
            let value = self.expression(0)?;
            return self.expect(")").map(|()| value);
        }
        if self.accept("-") {
            return apply("-", &Value::Number(0), &self.formatted()?);
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.accept(quote)) {
            let quoted = self
                .rest
                .split_once(quote)
                .filter(|(text, _)| !text.contains('\\'));
            let (text, rest) =
                quoted.ok_or_else(|| unsupported("an unfinished string, or an escape"))?;
            self.rest = rest;
            return Ok(Value::Text(text.to_owned()));
        }
        let word = self.word();
        if let Ok(number) = word.parse() {
            return Ok(Value::Number(number));
        }
        if let Some((_, value)) = self.variables.iter().find(|(name, _)| *name == word) {
            return Ok(value.clone());
        }
        let Some(template) = self.templates.get(word) else {
            bail!(
                Metadata,
                "a template uses the name '{word}', which isn't defined"
            );
        };
        let mut arguments = Vec::new();
        if self.accept("(") {
            while !self.accept(")") {
                let name = self.word();
                self.expect("=")?;
                arguments.push((name, self.expression(0)?));
                self.accept(",");
            }
        }
        let mut called = Parser {
            rest: template,
            templates: self.templates,
            variables: &arguments,
            depth: self.depth,
            steps: self.steps,
        };
        called.text().map(Value::Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hostile_templates_end_in_an_error() {
        let templates = Templates::from([("loop".into(), "{{loop}}{{loop}}".into())]);
        let deep = format!("{{{{{}1}}}}", "(".repeat(100_000));
        for text in [
            "{{loop}}",
            "{{1 // 0}}",
            "{{9223372036854775807 + 1}}",
            "{{",
            "{{'a}}",
            "{{1 / 2}}",
            "{{'%999999d' % 1}}",
            &deep,
        ] {
            assert!(render(text, &templates, &[]).is_err(), "{text}");
        }
    }
}

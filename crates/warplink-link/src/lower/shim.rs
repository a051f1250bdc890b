//! Writing a shim's IR, in a form that both LLVM and libNVVM read.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use warplink_formats::summary::Operation;
use warplink_formats::types::{Signature, Type};

#[derive(Clone)]
pub struct Value {
    pub ty: Type,
    pub name: String,
}

impl Value {
    pub fn new(ty: Type, name: impl Display) -> Value {
        Value { ty, name: name.to_string() }
    }

    pub fn int(bits: u32, number: impl Display) -> Value {
        Value::new(Type::Int(bits), number)
    }

    pub fn argument((index, ty): (usize, &Type)) -> Value {
        Value::new(ty.clone(), format!("%a{index}"))
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.ty, self.name)
    }
}

/// The fields of a structure, or the type itself.
pub fn fields(ty: &Type) -> &[Type] {
    if let Type::Struct { fields, .. } = ty { fields } else { std::slice::from_ref(ty) }
}

pub struct Shim {
    pub arguments: Vec<Value>,
    pub is_convergent: bool,
    typed_pointers: bool,
    lines: Vec<String>,
    declarations: BTreeSet<String>,
    /// The names of stack slots, with what they hold.
    slots: Vec<(String, Type)>,
}

impl Shim {
    pub fn new(signature: &Signature, typed_pointers: bool) -> Shim {
        let arguments = signature.parameters.iter().enumerate().map(Value::argument).collect();
        let (lines, declarations, slots) = Default::default();
        Shim { arguments, is_convergent: false, typed_pointers, lines, declarations, slots }
    }

    fn type_of(&self, value: &Value) -> String {
        match self.slots.iter().find(|slot| slot.0 == value.name) {
            Some((_, content)) if self.typed_pointers => format!("{content}*"),
            _ if self.typed_pointers && value.ty == Type::POINTER => "i8*".into(),
            _ => value.ty.to_string(),
        }
    }

    fn list(&self, values: &[Value]) -> String {
        let typed = values.iter().map(|value| format!("{} {}", self.type_of(value), value.name));
        typed.collect::<Vec<_>>().join(", ")
    }

    /// Adds a line that yields nothing, such as a label or a branch.
    pub fn line(&mut self, text: String) {
        self.lines.push(text);
    }

    pub fn emit(&mut self, ty: Type, instruction: String) -> Value {
        let value = Value::new(ty, format!("%v{}", self.lines.len()));
        self.line(if value.ty == Type::Void {
            instruction
        } else {
            format!("{} = {instruction}", value.name)
        });
        value
    }

    pub fn binary(&mut self, opcode: &str, left: &Value, right: impl Display) -> Value {
        let ty = if opcode.contains("cmp") { Type::Int(1) } else { left.ty.clone() };
        self.emit(ty, format!("{opcode} {left}, {right}"))
    }

    pub fn select(&mut self, condition: &Value, yes: &Value, no: &Value) -> Value {
        self.emit(yes.ty.clone(), format!("select {condition}, {yes}, {no}"))
    }

    pub fn cast(&mut self, opcode: &str, value: &Value, to: Type) -> Value {
        if value.ty == to {
            value.clone()
        } else {
            self.emit(to.clone(), format!("{opcode} {value} to {to}"))
        }
    }

    /// Truncates or extends an integer.
    pub fn resize(&mut self, value: &Value, bits: u32, signed: bool) -> Value {
        let opcode = match value.ty {
            Type::Int(from) if from > bits => "trunc",
            _ if signed => "sext",
            _ => "zext",
        };
        self.cast(opcode, value, Type::Int(bits))
    }

    pub fn call(&mut self, function: &str, result: Type, arguments: &[Value]) -> Value {
        let returns = self.type_of(&Value::new(result.clone(), ""));
        let types: Vec<String> = arguments.iter().map(|argument| self.type_of(argument)).collect();
        self.declarations.insert(format!("declare {returns} @{function}({})", types.join(", ")));
        self.emit(result, format!("call {returns} @{function}({})", self.list(arguments)))
    }

    /// Calls a function that writes more results through pointers, and gives all its results.
    pub fn call_with_outputs(
        &mut self,
        function: &str,
        result: Type,
        argument: &Value,
        outputs: &[Type],
    ) -> Vec<Value> {
        let mut arguments = vec![argument.clone()];
        for ty in outputs {
            let slot = self.emit(Type::POINTER, format!("alloca {ty}"));
            self.slots.push((slot.name.clone(), ty.clone()));
            arguments.push(slot);
        }
        let mut results = vec![self.call(function, result, &arguments)];
        for (slot, ty) in arguments[1..].iter().zip(outputs) {
            results.push(
                self.emit(ty.clone(), format!("load {ty}, {} {}", self.type_of(slot), slot.name)),
            );
        }
        results.retain(|value| value.ty != Type::Void);
        results
    }

    /// Performs an operation, which is lowered in turn if it has to be.
    pub fn apply(&mut self, operation: &Operation, arguments: &[Value]) -> Value {
        let result = operation.signature.result.clone();
        match arguments {
            _ if operation.is_intrinsic() => self.call(&operation.name(), result, arguments),
            [left, right] => self.binary(&operation.name(), left, &right.name),
            _ => self.cast(&operation.name(), &arguments[0], result),
        }
    }

    /// The fields of a structure, or the value itself.
    pub fn unpack(&mut self, value: &Value) -> Vec<Value> {
        let Type::Struct { fields, .. } = &value.ty else { return vec![value.clone()] };
        let each = fields.iter().enumerate();
        each.map(|(index, ty)| self.emit(ty.clone(), format!("extractvalue {value}, {index}")))
            .collect()
    }

    pub fn pack(&mut self, ty: &Type, parts: &[Value]) -> Value {
        if !matches!(ty, Type::Struct { .. }) {
            return parts[0].clone();
        }
        let each = parts.iter().enumerate();
        each.fold(Value::new(ty.clone(), "undef"), |whole, (index, part)| {
            self.emit(ty.clone(), format!("insertvalue {whole}, {part}, {index}"))
        })
    }

    pub fn finish(self, operation: &Operation, result: &Value) -> String {
        let spelled = if operation.is_intrinsic() {
            operation.name()
        } else {
            format!("{} {}", operation.name(), operation.signature)
        };
        let words =
            spelled.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = format!("{}{}", super::RUNTIME_PREFIX, words.collect::<Vec<_>>().join("_"));
        let convergent = if self.is_convergent { " convergent" } else { "" };
        let declarations: Vec<&str> = self.declarations.iter().map(String::as_str).collect();
        format!(
            "define internal {} @{name}({}) alwaysinline nounwind{convergent} {{\nentry:\n  {}\n  ret {result}\n}}\n{}\n",
            result.ty,
            self.list(&self.arguments),
            self.lines.join("\n  "),
            declarations.join("\n"),
        )
    }
}

//! Writes the GPU suite's math kernels, in a dialect that both back ends read.

use std::collections::BTreeSet;

const TABLE: &str = include_str!("../../../gpu/ir/math.txt");

/// A kernel `NAME_TYPE_LANES(x, y, first, second)` for each line of the table, or for `only` one.
pub fn module(only: Option<&str>) -> String {
    let (mut kernels, mut declarations, mut annotations) =
        (String::new(), BTreeSet::new(), Vec::new());
    for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
        let [name, form, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        if only.is_some_and(|only| only != name) {
            continue;
        }
        let variants =
            [("f32", "float", 1), ("f32", "float", 2), ("f64", "double", 1), ("f64", "double", 2)];
        for (short, scalar, lanes) in variants {
            // `powi` has one exponent for all lanes, so its vector form is run one lane at a time.
            let width = if form == "power" { 1 } else { lanes };
            let vector =
                |ty: &str| if width == 1 { ty.to_owned() } else { format!("<{width} x {ty}>") };
            let suffix =
                |ty: &str| if width == 1 { ty.to_owned() } else { format!("v{width}{ty}") };
            let (ty, integer) = (vector(scalar), vector("i32"));
            let (result, function, parameters) = match form {
                "unary" => (ty.clone(), suffix(short), vec![(&ty, "%x")]),
                "pair" => (format!("{{ {ty}, {ty} }}"), suffix(short), vec![(&ty, "%x")]),
                "power" | "powers" => (
                    ty.clone(),
                    format!("{}.{}", suffix(short), suffix("i32")),
                    vec![(&ty, "%x"), (&integer, "%n")],
                ),
                _ => (ty.clone(), suffix(short), vec![(&ty, "%x"), (&ty, "%y")]),
            };
            let arguments: Vec<String> =
                parameters.iter().map(|(ty, value)| format!("{ty} {value}")).collect();
            let head = format!("{result} @llvm.{name}.{function}({})", arguments.join(", "));
            let operation = if form == "instruction" {
                format!("{name} {ty} %x, %y")
            } else {
                format!("call {head}")
            };
            declarations.extend((form != "instruction").then(|| format!("declare {head}\n")));
            let kernel = format!("{name}_{short}_{lanes}");
            kernels += &kernel_text(
                &kernel,
                [&ty, &integer, scalar],
                &operation,
                &result,
                [lanes / width, width],
            );
            annotations.push(format!(
                "!{{void ({ty}*, {ty}*, {ty}*, {ty}*)* @{kernel}, !\"kernel\", i32 1}}"
            ));
        }
    }
    let registers = ["tid", "ntid", "ctaid"]
        .map(|name| format!("declare i32 @llvm.nvvm.read.ptx.sreg.{name}.x()\n"));
    let nodes = annotations
        .iter()
        .enumerate()
        .map(|(number, node)| format!("!nvvm.annotations = !{{!{number}}}\n!{number} = {node}\n"));
    let parts = registers.into_iter().chain(declarations).chain([kernels]).chain(nodes);
    format!("target triple = \"nvptx64-nvidia-cuda\"\n{}", parts.collect::<String>())
}

/// Each thread does the operation `repeats` times, on `width` lanes.
fn kernel_text(
    name: &str,
    [ty, integer, scalar]: [&str; 3],
    operation: &str,
    result: &str,
    [repeats, width]: [usize; 2],
) -> String {
    let splat = |value: &str| {
        if width == 1 { value.to_owned() } else { format!("<{scalar} {value}, {scalar} {value}>") }
    };
    let (low, high, zero, mask) =
        (splat("-6.0"), splat("6.0"), splat("0.0"), if width == 1 { "i1" } else { "<2 x i1>" });
    let stores = if result == ty {
        format!("store {ty} %r, {ty}* %first.at")
    } else {
        format!(
            "%a = extractvalue {result} %r, 0\n  %b = extractvalue {result} %r, 1\n  \
         store {ty} %a, {ty}* %first.at\n  store {ty} %b, {ty}* %second.at"
        )
    };
    let places = ["xs", "ys", "first", "second"]
        .map(|array| format!("  %{array}.at = getelementptr {ty}, {ty}* %{array}, i32 %i\n"))
        .concat();
    format!(
        "define void @{name}({ty}* %xs, {ty}* %ys, {ty}* %first, {ty}* %second) {{
entry:
  %tid = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %ntid = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %ctaid = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %base = mul i32 %ctaid, %ntid
  %thread = add i32 %base, %tid
  %start = mul i32 %thread, {repeats}
  %end = add i32 %start, {repeats}
  br label %step
step:
  %i = phi i32 [ %start, %entry ], [ %next, %step ]
{places}  %x = load {ty}, {ty}* %xs.at
  %y = load {ty}, {ty}* %ys.at
  %is.low = fcmp olt {ty} %y, {low}
  %is.high = fcmp ogt {ty} %y, {high}
  %is.nan = fcmp uno {ty} %y, %y
  %y.1 = select {mask} %is.low, {ty} {low}, {ty} %y
  %y.2 = select {mask} %is.high, {ty} {high}, {ty} %y.1
  %y.3 = select {mask} %is.nan, {ty} {zero}, {ty} %y.2
  %n = fptosi {ty} %y.3 to {integer}
  %r = {operation}
  {stores}
  %next = add i32 %i, 1
  %more = icmp ult i32 %next, %end
  br i1 %more, label %step, label %done
done:
  ret void
}}
"
    )
}

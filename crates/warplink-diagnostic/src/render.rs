//! The plain-text form of diagnostics.

use std::fmt::{self, Display, Formatter};

use crate::{Diagnostic, Diagnostics, Place, printable};

impl Display for Place {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut input = printable(&self.file).into_owned();
        if let Some(member) = &self.member {
            input = format!("{input}, member {}", printable(member));
        }
        match &self.source {
            Some(at) if at.file == self.file => write!(f, "{input}:{}", at.line)?,
            Some(at) => write!(f, "{}:{} (in {input})", printable(&at.file), at.line)?,
            None => f.write_str(&input)?,
        }
        self.label.iter().try_for_each(|label| write!(f, ": {}", printable(label)))
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}[{}]: {}", self.severity, self.code, printable(&self.message))?;
        for place in &self.places {
            write!(f, "\n  --> {place}")?;
        }
        let notes = self.notes.iter().map(|note| ("", note));
        for (prefix, text) in notes.chain(self.help.iter().map(|help| ("help: ", help))) {
            for (index, line) in text.lines().enumerate() {
                let (mark, prefix) = if index == 0 { ("=", prefix) } else { (" ", "") };
                write!(f, "\n   {mark} {prefix}{}", printable(line))?;
            }
        }
        Ok(())
    }
}

impl Display for Diagnostics {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, diagnostic) in self.iter().enumerate() {
            write!(f, "{}{diagnostic}", if index == 0 { "" } else { "\n\n" })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Diagnostic, Place, SourceLine, codes};

    #[test]
    fn shows_every_part_and_no_control_characters() {
        let place = Place::file("lib.a").member("b.o").source(Some(SourceLine::new("f.cu", 41)));
        let diagnostic =
            Diagnostic::error(codes::IO, "`a\x1b[2J` is bad").at(place).note("x\ny").help("fix");
        assert_eq!(
            diagnostic.to_string(),
            "error[io]: `a\\u{1b}[2J` is bad\n  --> f.cu:41 (in lib.a, member b.o)\n   \
             = x\n     y\n   = help: fix"
        );
    }
}

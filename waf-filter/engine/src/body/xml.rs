//! XML. Declared entities are never expanded: their declarations are inspected instead.

use std::borrow::Cow;

use quick_xml::Reader;
use quick_xml::errors::Error;
use quick_xml::escape::{resolve_predefined_entity, unescape};
use quick_xml::events::{BytesRef, BytesStart, Event};

use super::Fault;
use super::media_type::is_ascii_compatible;
use crate::request::{Fields, Name, Place, Span};
use crate::turns;

const MAX_DEPTH: usize = 256;
const MALFORMED: Fault = Fault::Malformed("not well-formed XML");

pub(crate) async fn parse(body: &[u8], fields: &mut Fields) -> Result<(), Fault> {
    // One byte stands in for each that is not UTF-8. U+FFFD would triple a hostile body's size.
    let stand_in = |bytes: &[u8]| if bytes.is_empty() { "" } else { "?" };
    let pieces = body
        .utf8_chunks()
        .flat_map(|chunk| [chunk.valid(), stand_in(chunk.invalid())]);
    let document =
        str::from_utf8(body).map_or_else(|_| Cow::Owned(pieces.collect()), Cow::Borrowed);
    let mut reader = Reader::from_str(&document);
    let mut tree = Tree {
        fields,
        open: Vec::new(),
        text: String::new(),
    };
    let result = loop {
        turns::after(4 * turns::PER_FIELD).await;
        let read_to = reader.buffer_position() as usize;
        match reader.read_event() {
            Ok(Event::Eof) if tree.open.is_empty() => break Ok(()),
            Ok(Event::Eof) => break Err(Fault::Cut),
            Ok(event) => tree.add(event)?,
            Err(error) => {
                let rest = document.get(read_to..).unwrap_or_default();
                tree.text.push_str(rest);
                let is_cut = matches!(error, Error::Syntax(_)) || !rest.contains(['<', '>']);
                break Err(if is_cut { Fault::Cut } else { MALFORMED });
            }
        }
    };
    tree.end_text()?;
    result
}

struct Tree<'a> {
    fields: &'a mut Fields,
    open: Vec<u32>,
    /// Text since the last tag. An application sees it as one string, however it is split by
    /// references, comments and CDATA sections.
    text: String,
}

impl Tree<'_> {
    fn add(&mut self, event: Event<'_>) -> Result<(), Fault> {
        match event {
            Event::Start(tag) => self.start(&tag)?,
            Event::Empty(tag) => self.start(&tag).and_then(|()| self.end())?,
            Event::End(_) => self.end()?,
            Event::Text(text) => self.text.push_str(&text),
            Event::CData(text) => self.text.push_str(&text),
            Event::GeneralRef(reference) => self.reference(&reference),
            Event::DocType(text) => self.markup(&format!("<!DOCTYPE {}>", &*text))?,
            Event::PI(text) => self.markup(&format!("<?{}?>", &*text))?,
            Event::Comment(text) => self.markup(&text)?,
            Event::Decl(declaration) => {
                let encoding = declaration.encoding().transpose().map_err(|_| MALFORMED)?;
                // .NET declares UTF-16 in documents that it sends as UTF-8. Real UTF-16 has no
                // declaration that we could have read.
                if encoding.is_some_and(|name| {
                    !is_ascii_compatible(name.as_bytes()) && !name.eq_ignore_ascii_case("utf-16")
                }) {
                    return Err(Fault::UnknownEncoding);
                }
            }
            Event::Eof => {}
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart<'_>) -> Result<(), Fault> {
        self.end_text()?;
        if self.open.len() >= MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        if tag.contains('\0') {
            return Err(Fault::UnknownEncoding);
        }
        let element = self.child(Place::XmlElement, tag.name().0, "")?;
        self.open.push(element);
        // The check for repeated names is quadratic, and each value is inspected anyway.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|_| MALFORMED)?;
            let value = unescape(&attribute.value).unwrap_or_else(|_| attribute.value.clone());
            self.child(Place::XmlAttribute, attribute.key.0, &value)?;
        }
        Ok(())
    }

    fn end(&mut self) -> Result<(), Fault> {
        self.end_text()?;
        self.open.pop();
        Ok(())
    }

    fn reference(&mut self, reference: &BytesRef<'_>) {
        match (
            reference.resolve_char_ref(),
            resolve_predefined_entity(reference),
        ) {
            (Ok(Some(character)), _) => self.text.push(character),
            (_, Some(text)) => self.text.push_str(text),
            _ => self.text.extend(["&", reference, ";"]),
        }
    }

    fn markup(&mut self, text: &str) -> Result<(), Fault> {
        self.child(Place::XmlMarkup, "", text).map(drop)
    }

    fn end_text(&mut self) -> Result<(), Fault> {
        let mut text = std::mem::take(&mut self.text);
        if !text.is_empty() && (!self.open.is_empty() || !text.trim_ascii().is_empty()) {
            self.child(Place::XmlText, "", &text)?;
        }
        text.clear();
        self.text = text;
        Ok(())
    }

    fn child(&mut self, place: Place, name: &str, value: &str) -> Result<u32, Fault> {
        let parent = self.open.last().copied().unwrap_or(Fields::NO_PARENT);
        let [name, value]: [Span; 2] = [name, value].map(|text| self.fields.keep(text.as_bytes()));
        Ok(self
            .fields
            .add_child(parent, place, Name::Text(name), value)?)
    }
}

#[cfg(test)]
mod tests {
    use crate::body::tests::{fault, fields, read};
    use crate::body::{Extent, Fault, Format};

    const SAMPLE: &str = r#"<?xml version="1.0"?><!DOCTYPE a [<!ENTITY e "v">]>
<a k="1&amp;2"><b>x&lt;<![CDATA[y]]><!--c-->&#122;&e;</b><d/></a>"#;

    #[test]
    fn text_is_joined_as_the_application_sees_it() {
        assert_eq!(
            fields(&Format::Xml, SAMPLE),
            [
                r#"xml=<!DOCTYPE a [<!ENTITY e "v">]>"#,
                "xml:a.k=1&2",
                "xml:a.b=c",
                "xml:a.b=x<yz&e;"
            ]
        );
    }

    #[test]
    fn a_prefix_is_not_malformed() {
        for end in 1..SAMPLE.len() {
            let start = &SAMPLE.as_bytes()[..end];
            assert_eq!(read(&Format::Xml, Extent::Prefix, start).1, Ok(()), "{end}");
        }
    }

    #[test]
    fn faults_are_told_apart() {
        assert!(matches!(
            fault(&Format::Xml, "<a></b>"),
            Fault::Malformed(_)
        ));
        assert_eq!(fault(&Format::Xml, "<a>"), Fault::Cut);
        let utf7 = r#"<?xml version="1.0" encoding="UTF-7"?><a/>"#;
        assert_eq!(fault(&Format::Xml, utf7), Fault::UnknownEncoding);
        assert_eq!(fault(&Format::Xml, "<\0a\0/\0>\0"), Fault::UnknownEncoding);
    }
}

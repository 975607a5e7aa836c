//! Labels or annotations in one shared string, so that a server costs one allocation for them, or none.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Keys and values in turn, each as `<length>:<text>`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Pairs(Arc<str>);

impl Pairs {
    pub fn new<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut packed = String::with_capacity(256);
        for text in pairs.into_iter().flat_map(|(key, value)| [key, value]) {
            push_decimal(&mut packed, text.len());
            packed.push(':');
            packed.push_str(text);
        }
        Self(packed.into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.0;
        std::iter::from_fn(move || Some((take(&mut rest)?, take(&mut rest)?)))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(found, value)| (found == key).then_some(value))
    }

    /// A little more than the keys and values take.
    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// About how many steps of work one `get` takes.
    pub fn steps(&self) -> usize {
        1 + self.bytes() / 128
    }

    /// These pairs with `changes` laid over them, in the order in which the store returns them.
    pub fn with(&self, changes: &BTreeMap<String, String>) -> Self {
        let changes = changes.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        Self::new(self.iter().chain(changes).collect::<BTreeMap<_, _>>())
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

fn push_decimal(text: &mut String, number: usize) {
    if number >= 10 {
        push_decimal(text, number / 10);
    }
    text.push(char::from(b'0' + (number % 10) as u8));
}

fn take<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (mut digits, mut length) = (0, 0);
    while let digit @ b'0'..=b'9' = *rest.as_bytes().get(digits)? {
        (digits, length) = (digits + 1, 10 * length + usize::from(digit - b'0'));
    }
    let (text, after) = rest.get(digits + 1..)?.split_at_checked(length)?;
    *rest = after;
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives_packing() {
        let long = "é:".repeat(500);
        let pairs = [("", "3:a"), ("a", ""), ("b", long.as_str())];
        assert_eq!(Pairs::new(pairs).iter().collect::<Vec<_>>(), pairs);
    }

    #[test]
    fn changes_overwrite_and_sort() {
        let changes = BTreeMap::from([("a".into(), "1".into()), ("c".into(), "3".into())]);
        assert_eq!(
            Pairs::new([("b", "2"), ("c", "0")]).with(&changes),
            Pairs::new([("a", "1"), ("b", "2"), ("c", "3")])
        );
    }
}

//! A policy that runs without a control plane or a disk.

use crate::files::Texts;
use crate::packed::pack;
use crate::seclang::Strategy;
use crate::{Files, Policy, Problem, plan};

/// The policy for any host, with the files that it needs inside, to be written as JSON.
pub fn portable(policy: &Policy, files: &mut dyn Files) -> Result<Policy, Problem> {
    let policy = &Policy {
        host_buffer_kb: policy
            .host_buffer_kb
            .or(Some(plan::SMALLEST_HOST_BUFFER_KB)),
        ..policy.clone()
    };
    let built = plan::build(policy, Some(files), Strategy::Fast)?;
    let with = |texts: &Texts| {
        Ok(Policy {
            files: Texts::new(),
            packed_files: (!texts.is_empty()).then(|| pack(texts)).transpose()?,
            ..policy.clone()
        })
    };
    let bare = built.files.iter();
    let bare = with(
        &bare
            .map(|(path, text)| (path.clone(), without_comments(text)))
            .collect(),
    )?;
    // A line that starts with `#` can also be the rest of a continued one.
    let bytes = |built: &plan::Built| postcard::to_stdvec(&built.plan).ok();
    match plan::build(&bare, None, Strategy::Fast) {
        Ok(again) if bytes(&again) == bytes(&built) => Ok(bare),
        _ => with(&built.files),
    }
}

/// The lines stay, so that messages give the right numbers.
fn without_comments(text: &str) -> String {
    let is_comment = |line: &str| line.trim_start().starts_with('#');
    let lines = text.split_inclusive('\n');
    let bare: String = lines
        .map(|line| if is_comment(line) { "\n" } else { line })
        .collect();
    // An empty file gets a warning.
    match bare.trim().is_empty() && !text.trim().is_empty() {
        true => "#".to_owned(),
        false => bare,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packed::unpack;
    use crate::{Folder, load};

    fn exported(rules: &str) -> Policy {
        let mut policy = Policy::from_json(br#"{"profiles": {"p": {"rules": "a.conf"}}}"#).unwrap();
        policy.files.insert("a.conf".into(), rules.into());
        portable(&policy, &mut Folder("/nonexistent".into())).unwrap()
    }

    #[test]
    fn comments_are_dropped_and_the_policy_loads_from_its_json() {
        let rule = "SecRule ARGS \"@rx a\" \"id:1,phase:1,deny\"\n";
        let policy = exported(&format!("# why\n{rule}"));
        let texts = unpack(policy.packed_files.as_ref().unwrap()).unwrap();
        assert_eq!(texts["a.conf"], format!("\n{rule}"));
        let loaded = load(&serde_json::to_vec(&policy).unwrap()).unwrap();
        assert_eq!(loaded.plan.rulebook.programs.len(), 1);
    }

    #[test]
    fn format_1_opens_and_damage_is_named() {
        assert_eq!(unpack("1:q1ZKVLJSSlKq\n BQA=").unwrap()["a"], "b");
        assert!(unpack("1:q1ZKVLJS").unwrap_err().contains("damaged"));
        assert!(unpack("2:").unwrap_err().contains("upgrade"));
    }
}

//! Profiles: data that says how strictly each operator and type is judged.
//!
//! A profile is a stack of layers over `standard`. A case's rule is what the layers that match it
//! leave, later ones winning.

mod layer;
mod rule;

use std::path::Path;
use std::sync::Arc;

use opgauge_onnx::{DType, did_you_mean, file};
use xxhash_rust::xxh3::xxh3_64;

use layer::Layer;
pub use rule::Rule;

const BUILT_IN: [(&str, &str); 7] = [
    ("standard", include_str!("../../profiles/standard.toml")),
    ("strict", include_str!("../../profiles/strict.toml")),
    ("half", include_str!("../../profiles/half.toml")),
    ("half-sums", include_str!("../../profiles/half-sums.toml")),
    ("bfloat", include_str!("../../profiles/bfloat.toml")),
    ("quantized", include_str!("../../profiles/quantized.toml")),
    ("onnx", include_str!("../../profiles/onnx.toml")),
];

#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    #[error("{0}")]
    Unknown(String),
    #[error(transparent)]
    Unreadable(#[from] opgauge_onnx::FileError),
    #[error("{file}: {cause}")]
    Invalid { file: String, cause: String },
}

#[derive(Clone, Debug)]
pub struct Profile {
    name: String,
    digest: Option<String>,
    layers: Arc<[Layer]>,
}

impl Profile {
    /// A built-in profile by name, or a user's TOML file by path.
    pub fn load(given: &str) -> Result<Self, ProfileError> {
        if let Ok((name, text)) = built_in(given) {
            return Self::parse(name, text);
        }
        let path = Path::new(given);
        if !path.exists() && path.extension().is_none() {
            built_in(given).map_err(ProfileError::Unknown)?;
        }
        let profile = Self::parse(given, &file::read_text(path)?)?;
        // A key that the first release lacked counts only where it is given, so digests stay as they were.
        let rules = format!("{:?}", profile.layers).replace("f16_sums: None, ", "");
        let digest = xxh3_64(rules.as_bytes());
        Ok(Self { digest: Some(format!("{digest:016x}")), ..profile })
    }

    pub fn standard() -> Self {
        Self::load("standard").expect("the built-in profiles are valid")
    }

    pub fn half() -> Self {
        Self::load("half").expect("the built-in profiles are valid")
    }

    pub fn onnx() -> Self {
        Self::load("onnx").expect("the built-in profiles are valid")
    }

    fn parse(name: &str, text: &str) -> Result<Self, ProfileError> {
        let invalid = |cause| ProfileError::Invalid { file: name.to_owned(), cause };
        let (extends, own) = layer::parse(text).map_err(invalid)?;
        let mut layers = Vec::new();
        if name != "standard" {
            let (base, text) =
                built_in(extends.as_deref().unwrap_or("standard")).map_err(invalid)?;
            layers.extend_from_slice(&Self::parse(base, text)?.layers);
        }
        layers.extend(own);
        Ok(Self { name: name.to_owned(), digest: None, layers: layers.into() })
    }

    /// The built-in name, or the path as it was given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// For a user's file, a digest of what it sets.
    pub fn digest(&self) -> Option<&str> {
        self.digest.as_deref()
    }

    /// How a case with these operators and this type is judged.
    pub fn rule(&self, ops: &[String], dtype: Option<DType>) -> Rule {
        let mut rule = Rule::default();
        self.layers
            .iter()
            .filter(|layer| layer.matches(ops, dtype))
            .for_each(|layer| layer.apply(&mut rule));
        rule
    }
}

fn built_in(name: &str) -> Result<(&'static str, &'static str), String> {
    let names = BUILT_IN.map(|(name, _)| name);
    BUILT_IN.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
        format!(
            "`{name}` is not one of the profiles {}{}",
            names.join(", "),
            did_you_mean(name, names)
        )
    })
}

#[cfg(test)]
mod tests {
    use opgauge_judge::Limit;

    use super::*;

    fn error_of(text: &str) -> String {
        Profile::parse("mine.toml", text).unwrap_err().to_string()
    }

    #[test]
    fn every_built_in_profile_loads() {
        for (name, _) in BUILT_IN {
            assert_eq!(Profile::load(&name.to_uppercase()).unwrap().name(), name);
        }
    }

    #[test]
    fn the_format_1_sample_sets_what_it_says() {
        let profile =
            Profile::parse("sample", include_str!("../../tests/samples/profile-1.toml")).unwrap();
        let rule = |op: &str, dtype| profile.rule(&[op.to_owned()], Some(dtype));
        assert_eq!(
            rule("Sin", DType::F16).criteria.limit,
            Limit::Tolerance { rtol: 0.01, atol: 0.001 }
        );
        assert_eq!(rule("Sin", DType::F16).criteria.min_cosine, Some(0.999));
        assert_eq!(rule("Sin", DType::F32).criteria.limit, Limit::Derived { scale: 1.0 });
        assert_eq!(rule("Conv", DType::F32).criteria.limit, Limit::Derived { scale: 4.0 });
        let errors = rule("Exp", DType::F32).error_model(false);
        assert_eq!(errors.wide.functions[&opgauge_reference::Function::Exp].ulp, 10.0);
        assert_eq!(errors.wide.functions[&opgauge_reference::Function::Log].ulp, 2.5);
        assert!(errors.flush_subnormals);
    }

    #[test]
    fn mistakes_are_named_with_their_file() {
        assert!(error_of("").contains("empty"));
        assert!(error_of("rtoll = 1").contains("did you mean `rtol`"));
        assert!(error_of("format = 2\nfuture = 1").contains("newer release"));
        assert!(error_of("atol = -1").contains("mine.toml: `atol`"));
        assert!(error_of("min_cosine = 99").contains("`min_cosine`"));
        assert!(error_of("rtol = nan").contains("`rtol`"));
        assert!(error_of("extends = 'strikt'").contains("did you mean `strict`"));
        assert!(error_of("[[override]]\nops = ['Softmx']").contains("did you mean `Softmax`"));
        assert!(error_of("rtol = 1\nsteps = 2").contains("one kind of limit"));
    }
}

//! Rotary position embedding, as ONNX Runtime had it before ONNX.

use super::attention::{by_head, by_token};
use super::not_covered;
use crate::error::{Result, require};
use crate::formula::{Formula, Term};
use crate::ops::{Operator, formula};

pub(in crate::ops) const OPERATORS: &[Operator] =
    &[formula("com.microsoft.RotaryEmbedding", rotary_embedding)];

/// The angles of each token, laid out so that they multiply a head's features.
pub(super) struct Rotation<'a> {
    /// (batch, 1, sequence, feature). The sine is negated for the first feature of each pair.
    cos: Term<'a>,
    sin: Term<'a>,
    /// The other feature of each one's pair.
    partners: Term<'a>,
    features: usize,
}

impl<'a> Rotation<'a> {
    /// The caches are the inputs at `caches` and after it. `positions` is (batch, sequence).
    pub fn new(
        f: Formula<'a>,
        caches: usize,
        positions: &Term<'a>,
        interleaved: bool,
    ) -> Result<Self> {
        let (cos, sin) = (f.operand(caches)?, f.operand(caches + 1)?);
        let [_, pairs] = cos.dims()?;
        require!(sin.shape()? == cos.shape()?, "the two caches must have the same shape");
        require!(positions.value()?.iter().all(|it| it.integer() >= 0), "a position is negative");
        positions.dims::<2>()?;
        // Each feature's pair, and its partner in that pair.
        let places = (0..2 * pairs).map(|feature| match interleaved {
            true => (feature / 2, feature ^ 1),
            false => (feature % pairs, (feature + pairs) % (2 * pairs)),
        });
        let spread = |cache: Term<'a>| {
            let pairs = f.list(places.clone().map(|(pair, _)| pair));
            cache.gather(0, positions).gather(2, &pairs).unsqueeze(&[1])
        };
        let signs = places.clone().enumerate().map(|(at, it)| if at < it.1 { -1 } else { 1 });
        let signs = f.list(signs).cast(sin.dtype());
        let partners = f.list(places.clone().map(|(_, partner)| partner));
        Ok(Self { cos: spread(cos), sin: spread(sin) * signs, partners, features: 2 * pairs })
    }

    /// Turns the leading features of `x`, which is (batch, head, sequence, feature).
    pub fn turn(&self, x: &Term<'a>) -> Result<Term<'a>> {
        let (features, [.., width]) = (self.features, x.dims::<4>()?);
        require!(features <= width, "{features} of a head's {width} features cannot be turned");
        let leading = if features == width { x.clone() } else { x.slice(3, 0..features) };
        let turned = &leading * &self.cos + leading.gather(3, &self.partners) * &self.sin;
        require!(turned.shape()? == leading.shape()?, "the positions do not suit the input");
        Ok(if features == width { turned } else { turned.concat(3, &x.slice(3, features..width)) })
    }
}

fn rotary_embedding(f: Formula) -> Result<Term> {
    let (input, ids, [_, pairs]) = (f.operand(0)?, f.operand(1)?, f.input(2)?.dims()?);
    let stated = f.optional_attribute::<usize>("rotary_embedding_dim")?.filter(|&it| it > 0);
    not_covered(stated.is_some_and(|it| it != 2 * pairs), "a cache with columns to spare")?;
    not_covered(f.optional_attribute("is_packed_batching")?.unwrap_or(false), "a packed batch")?;
    let heads = f.optional_attribute::<usize>("num_heads")?.unwrap_or(0);
    let x = match *input.shape()? {
        // Without a stated width, the cache gives that of a head.
        [_, _, hidden] if heads == 0 && stated.is_none() => {
            by_head(&input, hidden.checked_div(2 * pairs).unwrap_or(0))?
        }
        [_, _, _] => by_head(&input, heads)?,
        _ => input.clone(),
    };
    let is_whole = x.dims::<4>()?[3] == 2 * pairs;
    require!(is_whole || stated.is_some(), "the cache must have half as many columns as a head");
    // A single position is that of the first token.
    let positions = match ids.shape()? {
        [] | [1] => (x.size(2).count() + ids).unsqueeze(&[0]),
        _ => ids,
    };
    let interleaved = f.optional_attribute("interleaved")?.unwrap_or(false);
    let y = Rotation::new(f, 2, &positions, interleaved)?.turn(&x)?;
    if input.shape()?.len() == 3 { by_token(&y) } else { Ok(y) }
}

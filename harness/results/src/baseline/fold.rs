//! Folds case ids into a few globs that name those cases and no others.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::index::{Ids, has_wildcard};
use super::{Limit, Pattern};

/// Patterns that cover every member, and none of `cases` that is not a member.
pub(super) fn fold(members: &BTreeMap<&str, Limit>, cases: &Ids) -> Vec<Pattern> {
    let mut uncovered: BTreeSet<&str> = members.keys().copied().collect();
    let mut covers = HashMap::new();
    let mut patterns = Vec::new();
    while let Some(id) = uncovered.pop_first() {
        let mut best = (Pattern::literal(id, members[id]), Vec::new());
        let may_fold = !uncovered.is_empty() && !has_wildcard(id);
        for glob in if may_fold { generalisations(id) } else { Vec::new() } {
            let cover = covers.entry(glob.clone()).or_insert_with(|| cover(&glob, members, cases));
            let Some((ids, limit)) = cover else { continue };
            let gained: Vec<&str> =
                ids.iter().copied().filter(|id| uncovered.contains(id)).collect();
            if gained.len() > best.1.len() && ids.contains(&id) {
                best = (Pattern::glob(glob, *limit), gained);
            }
        }
        for id in best.1 {
            uncovered.remove(id);
        }
        patterns.push(best.0);
    }
    patterns
}

/// The members that a glob names and their shared limit, unless it names any other case.
fn cover<'a>(
    glob: &str,
    members: &BTreeMap<&str, Limit>,
    cases: &Ids<'a>,
) -> Option<(Vec<&'a str>, Limit)> {
    let glob = Pattern::glob(glob, Limit::default());
    let named = cases.matching(&glob).map(|id| Some((id, *members.get(id)?)));
    let (ids, limits): (Vec<&str>, Vec<Limit>) = named.collect::<Option<_>>()?;
    Some((ids, Limit::shared(&limits)?))
}

/// Globs that an id such as `Op/11/f32/name,a=1,b=2` matches, the narrowest first.
fn generalisations(id: &str) -> Vec<String> {
    const DEEPEST: usize = 6;
    let segments: Vec<&str> = id.splitn(DEEPEST, '/').collect();
    let [first, middle @ .., last] = segments.as_slice() else { return Vec::new() };

    let mut heads = vec![format!("{first}/")];
    for segment in middle {
        heads = heads.iter().flat_map(|h| [format!("{h}{segment}/"), format!("{h}*/")]).collect();
    }
    let mut tails = vec![(*last).to_owned(), "*".to_owned()];
    if let Some((name, parameters)) = last.split_once(',') {
        tails.push(format!("{name},*"));
        for parameter in parameters.split(',') {
            let rest = if last.ends_with(parameter) { "" } else { ",*" };
            tails.extend([format!("{name},*{parameter}{rest}"), format!("*,{parameter}{rest}")]);
        }
    }

    let within_first =
        heads.iter().flat_map(|head| tails.iter().map(move |t| format!("{head}{t}")));
    let mut globs: Vec<String> = within_first
        .chain(middle.iter().map(|segment| format!("*/{segment}/*")))
        .map(|mut glob| {
            // A star matches slashes too.
            while glob.contains("*/*") {
                glob = glob.replace("*/*", "*");
            }
            glob
        })
        .collect();
    globs.sort_by_key(|glob| std::cmp::Reverse(glob.len()));
    globs
}

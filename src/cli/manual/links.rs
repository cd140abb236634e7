//! Links within the repository. Those to other sites are not followed, since tests use no network.

use super::page::{Mistake, Page, root};

pub fn check(page: &Page) -> Vec<Mistake> {
    let broken = page.links.iter().filter(|link| !link.text.contains("://") && !leads_somewhere(page, &link.text));
    broken.map(|link| link.mistake(format!("{} leads nowhere", link.text))).collect()
}

fn leads_somewhere(from: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    if file.is_empty() {
        return from.anchors.contains(anchor);
    }
    let path = from.path.with_file_name(file);
    root().join(&path).exists() && (anchor.is_empty() || Page::read(&path).anchors.contains(anchor))
}

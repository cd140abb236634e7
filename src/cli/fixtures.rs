//! What the commands' unit tests are given.

use super::output::Page;

/// The page at 80 and at 200 columns, neither of which it may overflow.
pub fn drawn(draw: impl Fn(&mut Page)) -> String {
    let at_width = |width| {
        let mut page = Page::new(width);
        draw(&mut page);
        let text = page.render(false);
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        format!("{:=^width$}\n{text}", format!(" {width} columns "))
    };
    at_width(80) + &at_width(200)
}

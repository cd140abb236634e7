//! A table's columns as bar charts, in SVG.

use super::report::Table;

const COLUMNS: [&str; 4] = ["wall", "hand-off", "CPU", "peak RSS"];
const PANEL_WIDTH: usize = 420;
const NAME_WIDTH: usize = 90;
const LONGEST_BAR: f64 = 230.0;
const ROW_HEIGHT: usize = 22;

/// Two panels to a row. Each has its own scale, which begins at zero.
pub fn svg(table: &Table) -> String {
    let panel_height = (table.column("").len() + 2) * ROW_HEIGHT;
    let panels = COLUMNS.iter().enumerate().map(|(number, heading)| {
        let (x, y) = (number % 2 * PANEL_WIDTH + 10, number / 2 * panel_height + ROW_HEIGHT);
        format!("<g transform='translate({x} {y})'>\n{}</g>\n", panel(table, heading))
    });
    let (width, height) = (2 * PANEL_WIDTH, 2 * panel_height);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' font-size='13'>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n{}</svg>\n",
        panels.collect::<String>()
    )
}

fn panel(table: &Table, heading: &str) -> String {
    let number = |value: &str| value.split(' ').next()?.parse::<f64>().ok();
    let rows = table.column("").into_iter().zip(table.column(heading));
    let rows: Vec<_> = rows.filter_map(|(name, value)| Some((name, value, number(value)?))).collect();
    let largest = rows.iter().map(|(.., size)| *size).fold(f64::MIN_POSITIVE, f64::max);
    let bars = rows.iter().zip(1..).map(|((name, value, size), row)| {
        let (y, length) = (row * ROW_HEIGHT, size / largest * LONGEST_BAR);
        let colour = if *name == "Echelon" { "#1f6feb" } else { "#9aa0a6" };
        format!(
            "<text y='{y}'>{name}</text><rect x='{NAME_WIDTH}' y='{}' width='{length:.1}' height='16' fill='{colour}'/>\
             <text x='{:.1}' y='{y}'>{value}</text>\n",
            y - 13,
            NAME_WIDTH as f64 + length + 6.0
        )
    });
    format!("<text font-weight='bold'>{heading}</text>\n{}", bars.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_to_scale_and_an_empty_cell_has_none() {
        let mut table = Table::default();
        for (name, cpu) in [("Floor", ""), ("Echelon", "2.00 s"), ("RollingSync", "20.00 s")] {
            table.push([("", name.to_owned()), ("CPU", cpu.to_owned())]);
        }
        let drawn = panel(&table, "CPU");
        assert!(drawn.contains("width='23.0'") && drawn.contains("width='230.0'") && !drawn.contains("Floor"));
    }
}

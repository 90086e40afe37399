//! A bar chart in SVG. It has no background, and its colours show on both light and dark.

use crate::report::{Metric, Row, number};
use crate::subjects::Kind;

const LABELS: f64 = 300.0;
const BARS: f64 = 380.0;
const WIDTH: f64 = LABELS + BARS + 80.0;
const ROW: usize = 26;
const INK: &str = "#768390";

pub fn draw(metric: Metric, rows: &[Row]) -> String {
    let bars: Vec<_> =
        rows.iter().filter_map(|row| Some((row.case, row.spread(metric)?))).collect();
    let longest = bars.iter().map(|(_, spread)| spread.most).fold(f64::MIN_POSITIVE, f64::max);
    let x = |value: f64| LABELS + BARS * value / longest;
    let better = if metric.more_is_better() { "more" } else { "less" };
    let title = format!("{} ({better} is better)", metric.heading());
    let height = ROW * (bars.len() + 1) + 4;

    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="{INK}" role="img">
<title>{title}</title>
<text x="{LABELS}" y="16" font-weight="bold">{title}</text>
"#
    );
    for (index, (case, spread)) in bars.iter().enumerate() {
        let (colour, weight) = match case.subject.kind {
            Kind::Exq => ("#e8702a", "bold"),
            Kind::Loop => ("#a0a8b0", "normal"),
            Kind::Released | Kind::Crate | Kind::Sidekiq | Kind::Node => ("#4c94d8", "normal"),
        };
        let top = ROW * (index + 1);
        let (middle, baseline) = (top + 9, top + 14);
        let (name, figure) = (case.name(), number(spread.median));
        let (least, most, width) = (x(spread.least), x(spread.most), x(spread.median) - LABELS);
        let (name_x, figure_x) = (LABELS - 8.0, most + 6.0);
        svg += &format!(
            r#"<text x="{name_x}" y="{baseline}" text-anchor="end" font-weight="{weight}">{name}</text>
<rect x="{LABELS}" y="{top}" width="{width:.1}" height="18" fill="{colour}"/>
<path d="M{least:.1} {middle}H{most:.1}" stroke="{INK}" stroke-width="2"/>
<text x="{figure_x:.1}" y="{baseline}" font-weight="{weight}">{figure}</text>
"#
        );
    }
    svg + "</svg>\n"
}

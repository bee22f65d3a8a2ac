//! The speed-ups as an SVG bar chart.

use crate::line::Line;

const WIDTH: f64 = 1000.0;
const LABELS: f64 = 540.0;
const TOP: f64 = 60.0;
const ROW: f64 = 24.0;

pub fn draw(lines: &[Line]) -> String {
    let bars = Vec::from_iter(lines.iter().filter_map(|line| Some((line, line.speedup.as_ref()?))));
    // Logarithmic, so that twice as fast and twice as slow are equally long.
    let ends = bars.iter().flat_map(|(_, (_, ratio))| <[f64; 2]>::from(ratio.spread()));
    let (low, high) = ends.map(f64::log2).fold((0f64, 1f64), |(a, b), x| (a.min(x), b.max(x)));
    let (low, high) = (low.floor(), high.ceil());
    let x = |ratio: f64| LABELS + (ratio.log2() - low) / (high - low) * (WIDTH - LABELS - 60.0);
    let bottom = TOP + ROW * bars.len() as f64;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">How many times as fast sshops is (median and spread; orange missed its target)</text>
"##,
        bottom + 12.0
    );
    for ratio in (low as i32..=high as i32).map(|power| 2f64.powi(power)) {
        let (x, y, colour) = (x(ratio), TOP - 8.0, if ratio == 1.0 { "#222" } else { "#ddd" });
        svg += &format!(
            r#"<path d="M{x:.1} {TOP}V{bottom}" stroke="{colour}"/><text x="{x:.1}" y="{y}" text-anchor="middle">{ratio}×</text>
"#
        );
    }
    for (index, (line, (rival, ratio))) in bars.iter().enumerate() {
        let y = TOP + ROW * (index as f64 + 0.5);
        let (median, (from, to)) = (ratio.median(), ratio.spread());
        let colour = if line.met() == Some(false) { "#e69f00" } else { "#56a0d3" };
        let label = format!("{} · {rival}", line.work).replace('`', "");
        let label = label.replace('&', "&amp;").replace('<', "&lt;");
        let (one, end, from, to) = (x(1.0), x(median), x(from), x(to));
        let (label_x, value_x, text_y) = (LABELS - 10.0, to.max(one) + 6.0, y + 4.0);
        svg += &format!(
            r##"<text x="{label_x}" y="{text_y}" text-anchor="end">{label}</text>
<path d="M{one:.1} {y}H{end:.1}" stroke="{colour}" stroke-width="15"/><path d="M{from:.1} {y}H{to:.1}" stroke="#222"/>
<text x="{value_x:.1}" y="{text_y}">{median:.1}×</text>
"##
        );
    }
    svg + "</svg>\n"
}

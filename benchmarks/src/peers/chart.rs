//! Panels of horizontal bars, as SVG. Each panel has a linear scale of its own, from zero.

use super::summary::Summary;
use crate::race::figure;

const WIDTH: f64 = 720.0;
/// Where the labels end, and where the bars start. The figures stand between.
const LABELS: f64 = 165.0;
const ZERO: f64 = 225.0;
const BARS: f64 = 480.0;
/// A scale ends at this many times its longest bar, so that one wild interval cannot shrink them all.
const MAX_REACH: f64 = 1.25;
const LINE: f64 = 20.0;
const RIGHT: &str = r#"text-anchor="end""#;

pub struct Panel<'a>(pub String, pub Vec<Bar<'a>>);

pub struct Bar<'a>(pub &'a str, pub &'a Summary);

pub fn chart(title: &str, panels: &[Panel]) -> String {
    let mut shapes = text(12.0, 24.0, r#"font-size="15" font-weight="bold""#, title);
    let mut y = 30.0;
    for Panel(title, bars) in panels {
        y += 1.5 * LINE;
        shapes += &text(12.0, y, r#"font-weight="bold""#, title);
        let largest = |of: fn(&Summary) -> f64| {
            (bars.iter().map(|bar| of(bar.1))).fold(f64::MIN_POSITIVE, f64::max)
        };
        let longest = largest(|summary| summary.median);
        let reach = largest(|summary| summary.interval_95.map_or(0.0, |[_, high]| high));
        let most = reach.clamp(longest, MAX_REACH * longest);
        let x = |value: f64| (ZERO + BARS * value.max(0.0) / most).min(WIDTH);
        for Bar(label, summary) in bars {
            y += LINE;
            let fill = if label.starts_with("Redan") {
                "#c2410c"
            } else {
                "#94a3b8"
            };
            let (top, length) = (y - 12.0, x(summary.median) - ZERO);
            shapes += &text(LABELS, y, RIGHT, label);
            shapes += &text(ZERO - 8.0, y, RIGHT, &figure(summary.median));
            shapes += &format!(
                "<rect x=\"{ZERO}\" y=\"{top}\" width=\"{length:.1}\" height=\"15\" fill=\"{fill}\"/>\n"
            );
            if let Some([low, high]) = summary.interval_95.map(|bounds| bounds.map(x)) {
                shapes += &format!(
                    "<path d=\"M{low:.1} {}H{high:.1}\" stroke=\"#0f172a\"/>\n",
                    y - 4.5
                );
            }
        }
    }
    let key = "Bars are medians, and lines the mean's 95% interval. Each panel has its own scale.";
    shapes += &text(
        12.0,
        y + 1.5 * LINE,
        r##"fill="#475569" font-size="11""##,
        key,
    );
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{}\" font-family=\"sans-serif\" \
         font-size=\"13\" fill=\"#0f172a\">\n<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{shapes}</svg>\n",
        y + 2.2 * LINE
    )
}

fn text(x: f64, y: f64, attributes: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x:.1}\" y=\"{y}\" {attributes}>{words}</text>\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bars_are_to_scale_and_a_files_name_stays_text() {
        let [short, long] = [10.0, 40.0].map(|value| Summary::from_iter([value]));
        let svg = chart(
            "",
            &[Panel("".into(), vec![Bar("<a&", &short), Bar("b", &long)])],
        );
        assert!(svg.contains("width=\"120.0\"") && svg.contains("width=\"480.0\""));
        assert!(svg.contains(">&lt;a&amp;<"));
    }

    #[test]
    fn a_wild_interval_runs_off_the_edge_and_leaves_the_bars_readable() {
        let wild = Summary::from_iter([10.0, 10.0, 9000.0]);
        let svg = chart("", &[Panel("".into(), vec![Bar("", &wild)])]);
        assert!(svg.contains("width=\"384.0\"") && svg.contains("H720.0"));
    }
}

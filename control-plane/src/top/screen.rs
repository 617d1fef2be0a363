//! Where each panel goes.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Paragraph, Sparkline, Wrap};

use super::history::History;
use super::panels::{self, Panel, Tone};

/// Below this, panels become single lines.
const LEAST: (u16, u16) = (72, 22);

#[derive(Clone, Copy)]
pub enum Palette {
    Colour,
    Monochrome,
}

impl Palette {
    fn style(self, tone: Tone) -> Style {
        match (self, tone) {
            (Self::Colour, Tone::Bad) => Style::new().fg(Color::Red).bold(),
            (Self::Colour, Tone::Doubtful) => Style::new().fg(Color::Yellow),
            (Self::Colour, Tone::Good) => Style::new().fg(Color::Green),
            (Self::Monochrome, Tone::Bad) => Style::new().bold(),
            _ => Style::new(),
        }
    }

    fn line(self, (tone, text): (Tone, String)) -> Line<'static> {
        Line::styled(text, self.style(tone))
    }
}

pub struct Screen {
    pub address: String,
    pub palette: Palette,
    pub live: History,
    /// What stays on the screen during a pause, while counting goes on.
    pub paused: Option<History>,
}

impl Screen {
    fn shown(&self) -> &History {
        self.paused.as_ref().unwrap_or(&self.live)
    }

    pub fn draw(&self, frame: &mut Frame) {
        let area = frame.area();
        let (tone, headline) = panels::headline(self.shown());
        // A problem's text names the address itself, and may take some lines.
        let (headline, lines) = match self.shown().problem {
            Some(_) => (
                headline.clone(),
                (headline.len() + 16) / usize::from(area.width.max(1)) + 1,
            ),
            None => (format!("{}  {headline}", self.address), 1),
        };
        let heights = [Length(lines.min(4) as u16), Fill(1), Length(1)];
        let [head, body, foot] = Layout::vertical(heights).areas(area);
        let headline = Paragraph::new(self.palette.line((tone, headline)));
        frame.render_widget(headline.wrap(Wrap { trim: true }), head);
        if area.width >= LEAST.0 && area.height >= LEAST.1 {
            self.panels(frame, body);
        } else {
            self.summary(frame, body);
        }
        frame.render_widget(self.keys(foot.width), foot);
    }

    fn keys(&self, width: u16) -> Line<'static> {
        let (mark, p) = match self.paused {
            Some(_) => ("PAUSED", " q quit  p resume"),
            None => ("", "q quit  p pause"),
        };
        let mut line = Line::from(vec![
            Span::styled(mark, Style::new().reversed()),
            Span::raw(format!("{p}  r reset totals")),
        ]);
        let legend = panels::legend(self.shown());
        if let Some(room) = usize::from(width).checked_sub(line.width())
            && room > legend.len()
        {
            line.push_span(Span::styled(format!("{legend:>room$}"), Style::new().dim()));
        }
        line
    }

    fn panels(&self, frame: &mut Frame, area: Rect) {
        let history = self.shown();
        let nodes = panels::nodes(history);
        let node_rows = nodes
            .rows
            .len()
            .clamp(1, usize::from(area.height / 8).max(1)) as u16;
        let chart = Length((area.height / 5).clamp(4, 10));
        let latest = panels::latest(history);
        // The other panels need the least height for themselves.
        let listed =
            (latest.rows.len() as u16).min(area.height.saturating_sub(LEAST.1 - 2) / 3 + 1);
        let events = Length(if listed == 0 || area.height < LEAST.1 {
            0
        } else {
            listed + 2
        });
        let heights = [chart, Fill(1), Fill(1), events, Length(node_rows + 3)];
        let [chart, upper, lower, events, bottom] = Layout::vertical(heights).areas(area);
        self.list(frame, latest, events);
        self.chart(frame, chart);
        let gates = panels::gates(history);
        let mut row = vec![
            (3, panels::statuses(history)),
            (4, panels::blocks(history)),
            (3, panels::cache(history)),
        ];
        let mut next = vec![
            (7, panels::routes(history)),
            (6, panels::upstreams(history)),
        ];
        match area.width {
            _ if gates.rows.is_empty() => {}
            110.. => row.push((3, gates)),
            _ => next.push((4, gates)),
        }
        for (row, area) in [(row, upper), (next, lower), (vec![(1, nodes)], bottom)] {
            let areas = Layout::horizontal(row.iter().map(|(share, _)| Fill(*share))).split(area);
            for ((_, panel), area) in row.iter().zip(areas.iter()) {
                self.panel(frame, panel, *area);
            }
        }
    }

    fn panel(&self, frame: &mut Frame, panel: &Panel, area: Rect) {
        let block = Block::bordered().title(title(&panel.title));
        let inner = block.inner(area);
        let lines = panel.lines(inner.width.into(), inner.height.into());
        let mut lines = Vec::from_iter(lines.into_iter().map(|line| self.palette.line(line)));
        if let Some(titles) = lines.first_mut() {
            titles.style = Style::new().dim();
        }
        frame.render_widget(Paragraph::new(lines).block(block), area);
    }

    /// A panel whose rows are lines.
    fn list(&self, frame: &mut Frame, panel: Panel, area: Rect) {
        let lines =
            (panel.rows.into_iter()).map(|(tone, cells)| self.palette.line((tone, cells.concat())));
        let block = Block::bordered().title(title(&panel.title));
        frame.render_widget(Paragraph::new(Vec::from_iter(lines)).block(block), area);
    }

    fn chart(&self, frame: &mut Frame, area: Rect) {
        let history = self.shown();
        let (sparkline, peak) = self.sparkline(area.width.saturating_sub(2));
        let block = Block::bordered()
            .title(title(&panels::requests(history)))
            .title(title(&panels::latency(history)).right_aligned())
            .title_bottom(format!(" peak {}/s ", panels::rate(peak)));
        frame.render_widget(sparkline.block(block), area);
    }

    /// The newest rate is on the right. Returns the highest too.
    fn sparkline(&self, width: u16) -> (Sparkline<'static>, f64) {
        let newest = self
            .shown()
            .rates
            .iter()
            .rev()
            .map(|rate| rate.unwrap_or(0.0));
        let rates = Vec::from_iter(newest.chain(std::iter::repeat(0.0)).take(width.into()));
        let peak = rates.iter().copied().fold(0.0, f64::max);
        let bars = rates.iter().rev().map(|rate| (rate / peak * 1000.0) as u64);
        let sparkline = Sparkline::default().data(bars).max(1000);
        (sparkline.style(self.palette.style(Tone::Good)), peak)
    }

    fn summary(&self, frame: &mut Frame, area: Rect) {
        let history = self.shown();
        let lines = [
            (Tone::Plain, panels::requests(history)),
            (Tone::Plain, panels::latency(history)),
            panels::statuses(history).line(2),
            panels::blocks(history).line(2),
            (Tone::Plain, panels::cache(history).title),
            panels::upstreams(history).line(1),
            panels::nodes(history).line(2),
            panels::gates(history).line(2),
        ];
        let [text, chart] = Layout::vertical([Length(lines.len() as u16), Fill(1)]).areas(area);
        let lines = Vec::from(lines.map(|line| self.palette.line(line)));
        frame.render_widget(Paragraph::new(lines), text);
        frame.render_widget(self.sparkline(chart.width).0, chart);
    }
}

fn title(text: &str) -> Line<'static> {
    Line::styled(format!(" {text} "), Style::new().bold())
}

//! Generates a site's files. How well a text compresses decides what gzip costs, so the pages
//! have the variety of real ones.

use std::io::{self, Write};

use fastrand::Rng;
use flate2::Compression;
use flate2::write::GzEncoder;

/// Commonest first.
const WORDS: &str = "the of and to a in is for that with you it on are as your be or this can \
    from at by we not an if will have each when all more which our one how use before after than \
    into about over most other only also some where should between without order delivery size \
    care water time year colour weight return fabric wash store days place small keep first good \
    make choose light warm cotton handle surface natural finish guide range customer workshop \
    measure repair season garden kitchen travel winter summer morning evening family material \
    pattern quality service address payment account question answer number picture example \
    leather timber ceramic enamel copper linen canvas bamboo granite walnut kettle lantern blanket \
    basket rucksack notebook bottle cushion shelf drawer bracket hinge buckle zipper pocket sleeve \
    collar thread needle polish rinse soak brush fold stack hang tighten loosen replace protect \
    prevent recommend arrive collect exchange refund cancel confirm compare include require \
    depend follow remain become appear develop gently evenly slowly usually rarely directly \
    overnight outdoors upright damp smooth rough narrow sturdy brittle flexible original spare \
    annual local careful ordinary suitable available different separate complete temperature \
    humidity sunlight pressure moisture scratch stain crack warranty invoice parcel courier \
    warehouse supplier harvest valley harbour mountain village factory tradition generation \
    technique instruction dimension capacity thickness diameter litre metre minute fortnight \
    vinegar beeswax linseed charcoal sandpaper screwdriver cupboard balcony hallway journey \
    weather autumn neighbour apprentice catalogue discount voucher newsletter appointment";
const TAGS: &str = "a p li h2 h3 img span button input label svg td";
const STATES: &str = ":hover :focus-visible :first-child :last-child ::before ::after [disabled]";
const LENGTHS: &str = "margin padding gap width height top left font-size margin-bottom \
    max-width border-radius line-height padding-inline min-height letter-spacing margin-top";
const COLOURS: &str = "color background-color border-color fill outline-color";
const KEYWORDS: &str = "display:flex display:grid display:none display:inline-block \
    position:relative position:absolute align-items:center justify-content:space-between \
    flex-direction:column flex-wrap:wrap overflow:hidden cursor:pointer text-align:center \
    font-weight:600 text-decoration:none white-space:nowrap box-sizing:border-box \
    list-style:none object-fit:cover text-transform:uppercase pointer-events:none";

pub fn html(rng: &mut Rng, bytes: usize) -> Vec<u8> {
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n  <meta charset=\"utf-8\">\n  \
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n  \
         <title>{}</title>\n  <meta name=\"description\" content=\"{}\">\n  \
         <link rel=\"stylesheet\" href=\"/styles/main.{:08x}.css\">\n  \
         <script type=\"module\" src=\"/scripts/app.{:08x}.js\"></script>\n</head>\n<body>\n  \
         <nav aria-label=\"Main\">\n    <ul class=\"menu\">\n",
        sentence(rng, 4),
        sentence(rng, 18),
        rng.u32(..),
        rng.u32(..),
    );
    for _ in 0..10 {
        page += &format!("      <li class=\"menu-item\">{}</li>\n", link(rng));
    }
    page += "    </ul>\n  </nav>\n  <main>\n";
    let end = "  </main>\n</body>\n</html>\n";
    fill(page, end, bytes, || block(rng))
}

pub fn css(rng: &mut Rng, bytes: usize) -> Vec<u8> {
    let palette: Vec<_> = (0..12).map(|_| rng.u32(..1 << 24)).collect();
    let mut component = phrase(rng, 1, "");
    fill(String::new(), "", bytes, || {
        if rng.u8(..4) == 0 {
            component = phrase(rng, 2, "-");
        }
        let mut rule = match rng.u8(..3) {
            0 => format!(".{component} {} {{\n", pick(rng, TAGS)),
            1 => format!(".{component}{} {{\n", pick(rng, STATES)),
            _ => format!(".{component}__{} {{\n", pick(rng, WORDS)),
        };
        for _ in 0..rng.u8(1..7) {
            let declaration = match rng.u8(..6) {
                0 => format!("{}: {}px", pick(rng, LENGTHS), 2 * rng.u8(..32)),
                1 => format!(
                    "{}: {}rem",
                    pick(rng, LENGTHS),
                    f32::from(rng.u8(1..20)) / 8.0
                ),
                2 => format!(
                    "{}: #{:06x}",
                    pick(rng, COLOURS),
                    palette[rng.usize(..palette.len())]
                ),
                _ => pick(rng, KEYWORDS).replace(':', ": "),
            };
            rule += &format!("  {declaration};\n");
        }
        rule + "}\n\n"
    })
}

/// As incompressible as a photograph's file.
pub fn noise(rng: &mut Rng, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    rng.fill(&mut noise);
    noise
}

/// As a site's build would compress it.
pub fn gzip(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    encoder.finish()
}

/// Adds pieces while they fit, and makes up the size with spaces.
fn fill(mut text: String, end: &str, bytes: usize, mut piece: impl FnMut() -> String) -> Vec<u8> {
    let room = bytes - end.len();
    // A few pieces that do not fit are passed over, so that little is left for the spaces.
    for _ in 0..20 {
        while let next = piece()
            && text.len() + next.len() <= room
        {
            text += &next;
        }
    }
    format!("{text:room$}{end}").into_bytes()
}

fn block(rng: &mut Rng) -> String {
    match rng.u8(..6) {
        0 => format!(
            "    <h2 id=\"{}\">{}</h2>\n",
            phrase(rng, 2, "-"),
            sentence(rng, 4)
        ),
        1 => format!(
            "    <figure class=\"card\">\n      <img src=\"/images/{}.{:08x}.jpg\" width=\"{}\" \
             height=\"{}\" loading=\"lazy\" alt=\"{}\">\n      <figcaption>{}</figcaption>\n    \
             </figure>\n",
            phrase(rng, 2, "-"),
            rng.u32(..),
            rng.u16(200..1200),
            rng.u16(200..800),
            sentence(rng, 5),
            link(rng),
        ),
        _ => {
            let [first, second] = [rng.usize(6..24), rng.usize(6..24)].map(|n| sentence(rng, n));
            format!(
                "    <p>{first}. {second}, {} {}.</p>\n",
                phrase(rng, 5, " "),
                link(rng)
            )
        }
    }
}

fn link(rng: &mut Rng) -> String {
    let text = phrase(rng, 2, " ");
    format!("<a href=\"/guides/{}/\">{text}</a>", text.replace(' ', "-"))
}

fn sentence(rng: &mut Rng, words: usize) -> String {
    let mut text = phrase(rng, words, " ");
    text[..1].make_ascii_uppercase();
    text
}

fn phrase(rng: &mut Rng, words: usize, separator: &str) -> String {
    let words: Vec<_> = (0..words).map(|_| pick(rng, WORDS)).collect();
    words.join(separator)
}

/// One of a list's words, and an early one more often.
fn pick(rng: &mut Rng, list: &'static str) -> &'static str {
    let words: Vec<_> = list.split(' ').collect();
    words[(rng.f64().powi(2) * words.len() as f64) as usize]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_have_their_size_and_compress_like_their_kind() {
        let rng = &mut Rng::with_seed(1);
        for (file, factors) in [
            (html(rng, 7000), 2.5..4.0),
            (css(rng, 7000), 3.0..5.5),
            (noise(rng, 7000), 0.9..1.0),
        ] {
            assert_eq!(file.len(), 7000);
            let factor = 7000.0 / gzip(&file).unwrap().len() as f64;
            assert!(factors.contains(&factor), "{factor} is not in {factors:?}");
        }
    }
}

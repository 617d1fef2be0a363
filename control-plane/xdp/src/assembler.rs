//! The few eBPF instructions that the program needs (RFC 9669), and the object file that `aya` loads.

use object::elf::R_BPF_64_64;
use object::write::{Object, Relocation, Symbol, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolKind,
    SymbolScope,
};

/// Calls take their arguments from `R1` on, return in `R0`, and keep only `R6` and above.
#[derive(Clone, Copy)]
pub enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R6 = 6,
    R7,
    R8,
    Frame = 10,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Number(i32),
    In(Register),
}

#[derive(Clone, Copy)]
pub enum Width {
    U32 = 0x00,
    U16 = 0x08,
    U8 = 0x10,
    U64 = 0x18,
}

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add = 0x00,
    Multiply = 0x20,
    And = 0x50,
    Move = 0xb0,
}

#[derive(Clone, Copy)]
pub enum Test {
    Equal = 0x10,
    AtLeast = 0x30,
    Unequal = 0x50,
}

pub type Label = &'static str;

#[derive(Clone, Copy)]
pub enum Instruction {
    Compute(Arithmetic, Register, Operand),
    /// From an offset to the second register.
    Load(Width, Register, (Register, i16)),
    Store(Width, (Register, i16), Operand),
    /// By its name.
    LoadMap(Register, &'static str),
    /// One of the kernel's helpers, by its number.
    Call(i32),
    JumpIf(Register, Test, Operand, Label),
    Jump(Label),
    Mark(Label),
    Exit,
}

pub struct Map {
    pub name: &'static str,
    /// The kernel's `bpf_map_type`, the sizes of a key and a value, the most entries, and flags.
    pub definition: [u32; 5],
}

const SIZE: usize = 8;

fn encode(opcode: u8, to: Register, from: Operand, offset: i16) -> Vec<u8> {
    let (source, number) = match from {
        Operand::Number(number) => (0, number),
        Operand::In(register) => (register as u8, 0),
    };
    let registers = match cfg!(target_endian = "little") {
        true => source << 4 | to as u8,
        false => (to as u8) << 4 | source,
    };
    [
        &[opcode, registers][..],
        &offset.to_ne_bytes(),
        &number.to_ne_bytes(),
    ]
    .concat()
}

impl Instruction {
    /// `distance` is to a label, in instructions from the next.
    fn bytes(self, distance: impl Fn(Label) -> i16) -> Vec<u8> {
        use Register::R0;
        let (zero, source) = (Operand::Number(0), |own| {
            if let Operand::In(_) = own { 0x08 } else { 0 }
        });
        match self {
            Self::Compute(what, to, from) => encode(0x07 | what as u8 | source(from), to, from, 0),
            Self::Load(width, to, (from, at)) => {
                encode(0x61 | width as u8, to, Operand::In(from), at)
            }
            Self::Store(width, (to, at), from @ Operand::In(_)) => {
                encode(0x63 | width as u8, to, from, at)
            }
            Self::Store(width, (to, at), number) => encode(0x62 | width as u8, to, number, at),
            Self::LoadMap(to, _) => [encode(0x18, to, zero, 0), vec![0; SIZE]].concat(),
            Self::Call(helper) => encode(0x85, R0, Operand::Number(helper), 0),
            Self::JumpIf(left, test, right, to) => {
                encode(0x05 | test as u8 | source(right), left, right, distance(to))
            }
            Self::Jump(to) => encode(0x05, R0, zero, distance(to)),
            Self::Mark(_) => Vec::new(),
            Self::Exit => encode(0x95, R0, zero, 0),
        }
    }
}

/// An ELF file with one XDP program.
pub fn assemble(name: &str, program: &[Instruction], maps: &[Map]) -> anyhow::Result<Vec<u8>> {
    let start = |index| {
        program[..index]
            .iter()
            .map(|own: &Instruction| own.bytes(|_| 0).len())
            .sum::<usize>()
    };
    let encoded = program.iter().enumerate().flat_map(|(index, instruction)| {
        instruction.bytes(|label| {
            let marks =
                |own: &Instruction| matches!(own, Instruction::Mark(mark) if *mark == label);
            let target = program
                .iter()
                .position(marks)
                .expect("each label is marked");
            ((start(target) - start(index + 1)) / SIZE) as i16
        })
    });
    let mut object = Object::new(BinaryFormat::Elf, Architecture::Bpf, Endianness::default());
    let [code, data, licence] = [
        ("xdp", SectionKind::Text),
        ("maps", SectionKind::Data),
        ("license", SectionKind::Data),
    ]
    .map(|(name, kind)| object.add_section(Vec::new(), name.into(), kind));
    object.append_section_data(
        licence,
        concat!(env!("CARGO_PKG_LICENSE"), "\0").as_bytes(),
        1,
    );
    let mut define = |name: &str, kind, section, bytes: Vec<u8>| {
        let value = object.append_section_data(section, &bytes, 4);
        object.add_symbol(Symbol {
            name: name.into(),
            value,
            size: bytes.len() as u64,
            kind,
            scope: SymbolScope::Dynamic,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
    };
    define(name, SymbolKind::Text, code, encoded.collect());
    for map in maps {
        define(
            map.name,
            SymbolKind::Data,
            data,
            map.definition.map(u32::to_ne_bytes).concat(),
        );
    }
    for (index, instruction) in program.iter().enumerate() {
        if let Instruction::LoadMap(_, name) = instruction {
            let relocation = Relocation {
                offset: start(index) as u64,
                symbol: object
                    .symbol_id(name.as_bytes())
                    .expect("each map is defined"),
                addend: 0,
                flags: RelocationFlags::Elf {
                    r_type: R_BPF_64_64,
                },
            };
            object.add_relocation(code, relocation)?;
        }
    }
    Ok(object.write()?)
}

//! The XDP program, and the keys of its maps.
//!
//! It drops a packet if the destination is in `LISTENERS`, the source is in `BANS` until a later time,
//! and the source is not in `EXEMPT`.

use std::net::IpAddr;

use aya::maps::lpm_trie;
use ipnet::IpNet;

use crate::assembler::Arithmetic::{Add, And, Move, Multiply};
use crate::assembler::Instruction::{self, *};
use crate::assembler::Operand::{self, In, Number};
use crate::assembler::Register::{self, *};
use crate::assembler::Test::{AtLeast, Equal, Unequal};
use crate::assembler::Width::{U8, U16, U32, U64};
use crate::assembler::{Map, assemble};

pub const NAME: &str = "redan_bans";
pub const LISTENERS: &str = "listeners";
/// The value is the ban's end, in nanoseconds since the boot.
pub const BANS: &str = "bans";
pub const EXEMPT: &str = "exempt";
pub const DROPPED: &str = "dropped";

/// The IP version, the transport's number, the port and the address. A source has no transport or port.
pub type KeyData = [u8; 20];
pub type Key = lpm_trie::Key<KeyData>;

/// Offsets in a key, which begins with its length in bits.
const VERSION: i16 = 4;
const TRANSPORT: i16 = 5;
const PORT: i16 = 6;
const ADDRESS: i16 = 8;

/// Places on the stack.
const SOURCE: i16 = -24;
const DESTINATION: i16 = -48;
const SCRATCH: i16 = -56;

/// The kernel's helpers. Reading packets through one needs Linux 5.18, and spares us `CAP_PERFMON`.
const MAP_LOOKUP_ELEM: i32 = 1;
const KTIME_GET_BOOT_NS: i32 = 125;
const XDP_LOAD_BYTES: i32 = 189;

const XDP_DROP: i32 = 1;
const XDP_PASS: i32 = 2;
const ETHERNET_LEN: i32 = 14;

pub fn key(network: IpNet, transport: u8, port: u16) -> Key {
    let (version, address) = match network.network() {
        IpAddr::V4(own) => (4, u128::from(own.to_bits()) << 96),
        IpAddr::V6(own) => (6, own.to_bits()),
    };
    let mut data = KeyData::default();
    data.copy_from_slice(
        &[
            &[version, transport][..],
            &port.to_be_bytes(),
            &address.to_be_bytes(),
        ]
        .concat(),
    );
    Key::new(32 + u32::from(network.prefix_len()), data)
}

pub fn object(max_entries: u32) -> anyhow::Result<Vec<u8>> {
    let (lpm_trie, percpu_array, no_prealloc) = (11, 6, 1);
    let trie = |name| Map {
        name,
        definition: [
            lpm_trie,
            size_of::<Key>() as u32,
            8,
            max_entries,
            no_prealloc,
        ],
    };
    let counter = Map {
        name: DROPPED,
        definition: [percpu_array, 4, 8, 1, 0],
    };
    let program = [read_keys(), judge()].concat();
    assemble(
        NAME,
        &program,
        &[trie(LISTENERS), trie(BANS), trie(EXEMPT), counter],
    )
}

/// Fills in `SOURCE` and `DESTINATION`. `R6` is the packet, and `R7` where its transport's header begins.
fn read_keys() -> Vec<Instruction> {
    let on_the_wire = |value: u16| Number(value.to_be().into());
    let of_ip = |offset, len, to| copy(Number(ETHERNET_LEN + offset), len, to);
    let in_both = |width, at, value| {
        [SOURCE, DESTINATION].map(|key| Store(width, (Frame, key + at), Number(value)))
    };
    [
        &[
            Compute(Move, R6, In(R1)),
            Store(U64, (Frame, SCRATCH), Number(0)),
        ][..],
        &[0, 8, 16].map(|at| in_both(U64, at, 0)).concat(),
        &in_both(U32, 0, 8 * size_of::<KeyData>() as i32),
        &copy(Number(ETHERNET_LEN - 2), 2, SCRATCH),
        &[
            Load(U16, R1, (Frame, SCRATCH)),
            JumpIf(R1, Equal, on_the_wire(0x86dd), "ipv6"),
            JumpIf(R1, Unequal, on_the_wire(0x0800), "pass"),
        ],
        &of_ip(0, 8, SCRATCH),
        &[
            // Only a first fragment has ports.
            Load(U16, R1, (Frame, SCRATCH + 6)),
            Compute(And, R1, on_the_wire(0x1fff)),
            JumpIf(R1, Unequal, Number(0), "pass"),
            Load(U8, R7, (Frame, SCRATCH)),
            Compute(And, R7, Number(0xf)),
            Compute(Multiply, R7, Number(4)),
        ],
        &in_both(U8, VERSION, 4),
        &of_ip(9, 1, DESTINATION + TRANSPORT),
        &of_ip(12, 4, SOURCE + ADDRESS),
        &of_ip(16, 4, DESTINATION + ADDRESS),
        &[Jump("port"), Mark("ipv6"), Compute(Move, R7, Number(40))],
        &in_both(U8, VERSION, 6),
        &of_ip(6, 1, DESTINATION + TRANSPORT),
        &of_ip(8, 16, SOURCE + ADDRESS),
        &of_ip(24, 16, DESTINATION + ADDRESS),
        &[Mark("port"), Compute(Add, R7, Number(ETHERNET_LEN + 2))],
        &copy(In(R7), 2, DESTINATION + PORT),
    ]
    .concat()
}

fn judge() -> Vec<Instruction> {
    [
        &look_up(LISTENERS, DESTINATION)[..],
        &[JumpIf(R0, Equal, Number(0), "pass")],
        &look_up(BANS, SOURCE),
        &[
            JumpIf(R0, Equal, Number(0), "pass"),
            Load(U64, R8, (R0, 0)),
            Call(KTIME_GET_BOOT_NS),
            JumpIf(R0, AtLeast, In(R8), "pass"),
        ],
        &look_up(EXEMPT, SOURCE),
        &[
            JumpIf(R0, Unequal, Number(0), "pass"),
            Store(U32, (Frame, SCRATCH), Number(0)),
        ],
        &look_up(DROPPED, SCRATCH),
        &[
            JumpIf(R0, Equal, Number(0), "pass"),
            Load(U64, R1, (R0, 0)),
            Compute(Add, R1, Number(1)),
            Store(U64, (R0, 0), In(R1)),
            Compute(Move, R0, Number(XDP_DROP)),
            Exit,
            Mark("pass"),
            Compute(Move, R0, Number(XDP_PASS)),
            Exit,
        ],
    ]
    .concat()
}

fn point(register: Register, at: i16) -> [Instruction; 2] {
    [
        Compute(Move, register, In(Frame)),
        Compute(Add, register, Number(at.into())),
    ]
}

/// From the packet to the stack. One that is too short passes.
fn copy(offset: Operand, len: i32, to: i16) -> Vec<Instruction> {
    let arguments = [
        Compute(Move, R1, In(R6)),
        Compute(Move, R2, offset),
        Compute(Move, R4, Number(len)),
    ];
    let call = [Call(XDP_LOAD_BYTES), JumpIf(R0, Unequal, Number(0), "pass")];
    [&arguments[..], &point(R3, to), &call].concat()
}

/// Leaves the value's address in `R0`, or 0.
fn look_up(map: &'static str, key: i16) -> Vec<Instruction> {
    [
        &[LoadMap(R1, map)][..],
        &point(R2, key),
        &[Call(MAP_LOOKUP_ELEM)],
    ]
    .concat()
}

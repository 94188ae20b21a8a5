//! The system call that the current task is making.

use aya_ebpf::helpers::generated::bpf_task_pt_regs;
use bytemuck::Pod;
use prismor_common::syscall::{NUMBERS, Op, Syscalls};

use super::{PEEKS_ARE_FREE, below, load, opaque, peek, peek_user, setting, task};

#[unsafe(no_mangle)]
static SYSCALLS: Syscalls = bytemuck::zeroed();

#[derive(Clone, Copy)]
pub struct Syscall {
    pub op: Op,
    registers: u64,
    compat: bool,
}

#[inline(always)]
fn register<T: Pod>(registers: u64, offset: &u32) -> T {
    let address = registers + u64::from(setting(offset));
    if PEEKS_ARE_FREE { peek(address) } else { load(address) }
}

impl Syscall {
    #[inline(always)]
    pub fn current() -> Self {
        // SAFETY: the task is the current one.
        Self::in_registers(unsafe { bpf_task_pt_regs(task::typed() as _) } as u64)
    }

    /// The same, from a tracepoint's `struct pt_regs`.
    #[inline(always)]
    pub fn traced(registers: u64) -> Self {
        if PEEKS_ARE_FREE { Self::in_registers(registers) } else { Self::current() }
    }

    #[inline(always)]
    fn in_registers(registers: u64) -> Self {
        let number: u32 = register(registers, &SYSCALLS.number);
        let flags: u32 = load(task::typed() + u64::from(setting(&SYSCALLS.compat_word)));
        let compat = flags & setting(&SYSCALLS.compat_bit) != 0;
        let convention = if compat { &SYSCALLS.compat } else { &SYSCALLS.native };
        let known = (number as usize) < NUMBERS;
        let op = if known { setting(&convention.ops[below(number.into(), NUMBERS)]) } else { Op::NONE };
        Self { op, registers, compat }
    }

    #[inline(always)]
    pub fn argument(self, index: usize) -> u64 {
        if self.compat {
            register::<u32>(self.registers, &SYSCALLS.compat.arguments[index]).into()
        } else {
            opaque(register(self.registers, &SYSCALLS.native.arguments[index]))
        }
    }

    #[inline(always)]
    pub fn file(self, index: usize) -> u64 {
        task::file(self.argument(index))
    }

    #[inline(always)]
    pub fn pointer_bytes(self) -> u64 {
        if self.compat { 4 } else { 8 }
    }

    /// The `struct sockaddr` that the call names, or zero.
    #[inline(always)]
    pub fn socket_address(self) -> u64 {
        match self.op {
            Op::SENDTO | Op::RECVFROM => self.argument(4),
            Op::SENDMSG | Op::RECVMSG if self.compat => peek_user::<u32>(self.argument(1)).into(),
            Op::SENDMSG | Op::RECVMSG => peek_user(self.argument(1)),
            Op::CONNECT => self.argument(1),
            _ => 0,
        }
    }

    /// The length of the address that a send names.
    #[inline(always)]
    pub fn socket_address_length(self) -> u32 {
        match self.op {
            Op::SENDTO => self.argument(5) as u32,
            Op::SENDMSG => peek_user(self.argument(1) + self.pointer_bytes()),
            _ => 0,
        }
    }
}

//! The system call that the current task is making.

use aya_ebpf::helpers::generated::bpf_task_pt_regs;
use prismor_common::syscall::{NUMBERS, Op, Syscalls};

use super::{below, load, opaque, peek_user, setting, task};

#[unsafe(no_mangle)]
static SYSCALLS: Syscalls = bytemuck::zeroed();

#[derive(Clone, Copy)]
pub struct Syscall {
    pub op: Op,
    registers: u64,
    compat: bool,
}

impl Syscall {
    #[inline(always)]
    pub fn current() -> Self {
        let task = task::typed();
        // SAFETY: the task is the current one.
        let registers = unsafe { bpf_task_pt_regs(task as _) } as u64;
        let number: u32 = load(registers + u64::from(setting(&SYSCALLS.number)));
        let compat = load::<u32>(task + u64::from(setting(&SYSCALLS.compat_word))) & setting(&SYSCALLS.compat_bit) != 0;
        let convention = if compat { &SYSCALLS.compat } else { &SYSCALLS.native };
        let known = (number as usize) < NUMBERS;
        let op = if known { setting(&convention.ops[below(number.into(), NUMBERS)]) } else { Op::NONE };
        Self { op, registers, compat }
    }

    #[inline(always)]
    pub fn argument(self, index: usize) -> u64 {
        if self.compat {
            load::<u32>(self.registers + u64::from(setting(&SYSCALLS.compat.arguments[index]))).into()
        } else {
            opaque(load(self.registers + u64::from(setting(&SYSCALLS.native.arguments[index]))))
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

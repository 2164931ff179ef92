/* Makes a process see an ordinary laptop CPU: no AVX-512, no bf16 and no VNNI. onnxruntime has no setting for that.
 *
 *   gcc -shared -fPIC -O2 benchmarks/hold_to_avx2.c -o /tmp/avx2.so
 *   LD_PRELOAD=/tmp/avx2.so python benchmarks/speed.py --only camouflage
 *
 * It needs x86-64 Linux, and `cpuid_fault` among the flags in /proc/cpuinfo. */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static long allow_cpuid(int allowed) { return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed); }

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)registers[REG_RIP];
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    if (code[0] != 0x0f || code[1] != 0xa2) { /* a real crash, and not the CPUID instruction */
        signal(number, SIG_DFL);
        return;
    }
    allow_cpuid(1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    allow_cpuid(0);
    if (leaf == 7 && subleaf == 0) b &= ~0xdc230000u, c &= ~0x00005842u, d &= ~0x03c0010cu; /* AVX-512 and AMX */
    if (leaf == 7 && subleaf == 1) a = d = 0;                                               /* VNNI and bf16 */
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    struct sigaction action = {.sa_sigaction = answer, .sa_flags = SA_SIGINFO};
    unsetenv("LD_PRELOAD"); /* the programs that this one starts are left alone */
    if (sigaction(SIGSEGV, &action, NULL) || allow_cpuid(0)) {
        perror("This CPU cannot be held to AVX2");
        exit(1);
    }
}

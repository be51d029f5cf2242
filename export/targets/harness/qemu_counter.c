/* A plugin for qemu-user that counts instructions. Before each system call it puts the count in the file "count", which
 * the program reads as its counter. Distributions ship no header for plugins, so the few calls are declared here. */
#define _POSIX_C_SOURCE 200809L
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*translated)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*executed)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, void (*called)(void));
size_t qemu_plugin_tb_n_insns(const void *block);

int qemu_plugin_version = QEMU_MAJOR < 9 ? 1 : 2;

static uint64_t count;
static int file;

static void executed(unsigned cpu, void *length) { count += (uintptr_t)length; }

static void translated(uint64_t plugin, void *block)
{
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(void)
{
    const uint32_t word = (uint32_t)count;
    if (count != word || pwrite(file, &word, sizeof word, 0) != sizeof word) {
        fputs("too many instructions to count; measure a smaller frame\n", stderr);
        _exit(1);
    }
}

int qemu_plugin_install(uint64_t plugin, const void *information, int argument_count, char **arguments)
{
    file = open("count", O_WRONLY | O_CREAT, 0600);
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, translated);
    qemu_plugin_register_vcpu_syscall_cb(plugin, called);
    return file < 0;
}

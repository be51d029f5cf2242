/* For the emulated microcontrollers. Tables go to RAM, which has room for a test frame. */
ENTRY(reset)
PHDRS { code PT_LOAD; data PT_LOAD; }
SECTIONS {
    .text CODE_START : { KEEP(*(.vectors)) *(.text*) } :code
    .rodata RAM_START : { *(.rodata*) *(.srodata*) } :data
    .data : { *(.data*) *(.sdata*) }
    .bss : { *(.sbss*) *(.bss*) *(COMMON) }
    stack_top = RAM_START + 16M;
    ASSERT(. + 128K <= stack_top, "the frame does not fit the emulator's 16 MB; measure a smaller one")
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) *(.eh_frame*) }
}

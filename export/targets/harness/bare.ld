/* For the emulated microcontrollers. Tables go to RAM, which has room for a test frame. */
ENTRY(reset)
SECTIONS {
    . = CODE_START;
    .text : { KEEP(*(.vectors)) *(.text*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    . = RAM_START;
    .rodata : { *(.rodata*) *(.srodata*) }
    .data : { *(.data*) *(.sdata*) }
    .bss : { *(.sbss*) *(.bss*) *(COMMON) }
    stack_top = RAM_START + 16M;
    ASSERT(. + 128K <= stack_top, "the frame does not fit the emulator's 16 MB; measure a smaller one")
}

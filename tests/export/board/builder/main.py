from pathlib import Path

from SCons.Script import DefaultEnvironment

env = DefaultEnvironment()
board = Path(env.PioPlatform().get_dir())
core = str(board / "cores/emulated")
cpu = ["-mthumb", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "--specs=nano.specs"]

env.Replace(CC="arm-none-eabi-gcc", CXX="arm-none-eabi-g++", LINK="arm-none-eabi-gcc", PROGNAME="firmware.elf")
env.Replace(AR="arm-none-eabi-ar", RANLIB="arm-none-eabi-ranlib", LDSCRIPT_PATH=str(board / "bare.ld"))
env.Append(
    CCFLAGS=[*cpu, "-Os", "-ffunction-sections", "-fdata-sections"],
    CXXFLAGS=["-fno-exceptions", "-fno-rtti"],
    CPPDEFINES=[("FPGA", "0x40028000"), ("MEGAHERTZ", 25)],
    CPPPATH=[core],
    LINKFLAGS=[*cpu, "--specs=nosys.specs", "-nostartfiles", "-Wl,--gc-sections"],
)
env.BuildSources("$BUILD_DIR/core", core)
env.Default(env.BuildProgram())

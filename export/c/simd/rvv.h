/* RISC-V vectors of any length. Compilers vectorise the other primitives' definitions well. */
#include <riscv_vector.h>

/* == for convolve_run == */
KERNEL INLINED vint32m4_t dot_rvv(vint32m4_t sums, const int8_t *weights, vint16m2x4_t inputs, size_t length)
{
    sums = __riscv_vwmacc(sums, weights[0], __riscv_vget_i16m2(inputs, 0), length);
    sums = __riscv_vwmacc(sums, weights[1], __riscv_vget_i16m2(inputs, 1), length);
    sums = __riscv_vwmacc(sums, weights[2], __riscv_vget_i16m2(inputs, 2), length);
    return __riscv_vwmacc(sums, weights[3], __riscv_vget_i16m2(inputs, 3), length);
}

KERNEL INLINED void finish_rvv(const OutputGroup *group, int32_t at, vint32m4_t sums, size_t length)
{
    vint16m2_t halves = __riscv_vnclip(sums, group->shifts[at % 4], __RISCV_VXRM_RDN, length);
    if (group->added) {
        const vuint16m2_t added = __riscv_vzext_vf2(__riscv_vlse8_v_u8m1(group->added + at, 4, length), length);
        halves = __riscv_vsadd(halves, __riscv_vreinterpret_i16m2(added), length);
    }
    halves = __riscv_vmax(halves, 0, length);
    __riscv_vsse8(group->out + at, 4, __riscv_vnclipu(__riscv_vreinterpret_u16m2(halves), 0, __RISCV_VXRM_RDN, length),
                  length);
}

#define WIDENED(values, input) __riscv_vreinterpret_i16m2(__riscv_vzext_vf2(__riscv_vget_u8m1(values, input), length))

/* == convolve_run == */
    size_t length;
    for (int32_t x = 0; x < count; x += (int32_t)length) {
        length = __riscv_vsetvl_e8m1((size_t)(count - x));
        for (int32_t number = 0; number < groups; number++) {
            const OutputGroup group = OUTPUT_GROUP(number);
            vint32m4_t first = __riscv_vmv_v_x_i32m4(group.biases[0], length),
                       second = __riscv_vmv_v_x_i32m4(group.biases[1], length);
            vint32m4_t third = __riscv_vmv_v_x_i32m4(group.biases[2], length),
                       fourth = __riscv_vmv_v_x_i32m4(group.biases[3], length);
            for (int32_t block = 0; block < group.blocks; block++) {
                const vuint8m1x4_t values =
                    __riscv_vlseg4e8_v_u8m1x4(source + offsets[group.taps[block]] + 4 * x, length);
                const vint16m2x4_t inputs = __riscv_vcreate_v_i16m2x4(WIDENED(values, 0), WIDENED(values, 1),
                                                                      WIDENED(values, 2), WIDENED(values, 3));
                first = dot_rvv(first, group.weights + 16 * block, inputs, length);
                second = dot_rvv(second, group.weights + 16 * block + 4, inputs, length);
                third = dot_rvv(third, group.weights + 16 * block + 8, inputs, length);
                fourth = dot_rvv(fourth, group.weights + 16 * block + 12, inputs, length);
            }
            finish_rvv(&group, 4 * x, first, length);
            finish_rvv(&group, 4 * x + 1, second, length);
            finish_rvv(&group, 4 * x + 2, third, length);
            finish_rvv(&group, 4 * x + 3, fourth, length);
        }
    }

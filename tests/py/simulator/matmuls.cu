// One tile of C = A B^T on each kind of tensor core. The host computes the descriptors.
#include "hopper.cuh"

// Operands come as images of shared memory. Step `i` along K adds `i * step` to a descriptor.
struct Operands { uint64_t a, a_step, b, b_step; uint32_t instruction, steps; };

enum { NO_FENCE = 1, NO_WAIT, EARLY_REFILL, NO_MMA_FENCE, NO_FENCE_AFTER, NO_FENCE_BEFORE,
       NO_LOAD_WAIT, ADDRESS_ZERO, WRONG_LANES, NO_FREE };

extern __shared__ __align__(1024) uint4 staged[];

INLINE uint64_t stage(const uint4 *image, int bug) {
  for (int i = threadIdx.x; i < 2048; i += blockDim.x) staged[i] = image[i];
  if (bug != NO_FENCE) proxy_fence();
  __syncthreads();
  return shared(staged) >> 4 & 0x3FFF;
}

INLINE void store_fragment(float *c, int n, const float *d, int count) {
  int lane = threadIdx.x % 32;
  for (int j = 0; j < count; j++)
    c[n * (lane / 4 + j / 2 % 2 * 8) + j / 4 * 8 + lane % 4 * 2 + j % 2] = d[j];
}

#define FOUR(kind, x, i) kind(x[i]), kind(x[i + 1]), kind(x[i + 2]), kind(x[i + 3])
#define SIXTEEN(kind, x) FOUR(kind, x, 0), FOUR(kind, x, 4), FOUR(kind, x, 8), FOUR(kind, x, 12)
#define D16 "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15}"

#if __CUDA_ARCH__ == 900

#define WGMMA(name, shape, tail)                                                                  \
  KERNEL name(float *c, const uint4 *image, Operands in, int bug) {                               \
    uint64_t base = stage(image, bug);                                                            \
    float d[16] = {};                                                                             \
    if (bug != NO_MMA_FENCE) PTX("wgmma.fence.sync.aligned;" : SIXTEEN("+f", d) :);               \
    for (int i = 0; i < in.steps; i++)                                                            \
      PTX("wgmma.mma_async.sync.aligned." shape " " D16 ", %16, %17, 1, 1, 1" tail ";"            \
          : SIXTEEN("+f", d) : "l"(base + in.a + i * in.a_step), "l"(base + in.b + i * in.b_step)); \
    PTX("wgmma.commit_group.sync.aligned;" ::);                                                   \
    if (bug == EARLY_REFILL) staged[threadIdx.x] = {};                                            \
    if (bug != NO_WAIT) PTX("wgmma.wait_group.sync.aligned 0;" : SIXTEEN("+f", d) :);             \
    store_fragment(c + threadIdx.x / 32 * 16 * 32, 32, d, 16);                                    \
  }
WGMMA(wgmma_k, "m64n32k16.f32.bf16.bf16", ", 0, 0")
WGMMA(wgmma_mn, "m64n32k16.f32.bf16.bf16", ", 1, 1")
WGMMA(wgmma_fp8, "m64n32k32.f32.e4m3.e4m3", "")

// A comes from registers, and is staged K-major with no swizzle.
KERNEL wgmma_registers(float *c, const uint4 *image, Operands in, int bug) {
  uint64_t base = stage(image, bug);
  uint32_t a[4], lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  float d[16] = {};
  for (int i = 0; i < in.steps; i++) {
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
        : FOUR("=r", a, 0) : "r"(shared(staged + 16 * warp + lane % 16 + 64 * (2 * i + lane / 16))));
    PTX("wgmma.fence.sync.aligned;"
        "wgmma.mma_async.sync.aligned.m64n32k16.f32.bf16.bf16 " D16 ", {%16,%17,%18,%19}, %20, 1, 1, 1, 0;"
        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
        : SIXTEEN("+f", d) : FOUR("r", a, 0), "l"(base + in.b + i * in.b_step));
  }
  store_fragment(c + warp * 16 * 32, 32, d, 16);
}

// A is 16 rows of 32 bytes and B is 8 such rows, or for `transposed` 16 rows of 16 bytes.
#define MMA(name, shape, transposed)                                                              \
  KERNEL name(float *c, const uint4 *image) {                                                     \
    stage(image, 0);                                                                              \
    uint32_t a[4], b[2], lane = threadIdx.x;                                                      \
    float d[4] = {1, 1, 1, 1};                                                                    \
    PTX("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"                           \
        : FOUR("=r", a, 0) : "r"(shared(staged + lane % 16 * 2 + lane / 16)));                    \
    PTX("ldmatrix.sync.aligned.m8n8.x2" transposed ".shared.b16 {%0,%1}, [%2];"                   \
        : "=r"(b[0]), "=r"(b[1])                                                                  \
        : "r"(shared(staged + 32 + (*transposed ? lane % 16 : lane % 8 * 2 + lane / 8 % 2))));    \
    PTX("mma.sync.aligned." shape " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"        \
        : FOUR("+f", d, 0) : FOUR("r", a, 0), "r"(b[0]), "r"(b[1]));                              \
    store_fragment(c, 8, d, 4);                                                                   \
  }
MMA(mma_f16, "m16n8k16.row.col.f32.f16.f16.f32", "")
MMA(mma_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32", ".trans")
MMA(mma_e4m3, "m16n8k32.row.col.f32.e4m3.e4m3.f32", "")
MMA(mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32", "")

KERNEL transpose_matrices(uint4 *out, const uint32_t *in) {
  __shared__ uint4 rows[32];
  int t = threadIdx.x;
  PTX("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};"
      :: "r"(shared(rows + t)), "r"(in[t]), "r"(in[32 + t]), "r"(in[64 + t]), "r"(in[96 + t]));
  __syncwarp();
  out[t] = rows[t];
}

#else

#define TCGEN05(text, ...) PTX("tcgen05." text ";" __VA_ARGS__)

// N is 32. With M = 128 a thread reads its row; with M = 64 a warp reads fragments of 16 rows.
KERNEL tcgen05(float *c, const uint4 *image, Operands in, int bug) {
  __shared__ uint32_t slot;
  __shared__ uint64_t done;
  int warp = threadIdx.x / 32;
  if (warp == 0) TCGEN05("alloc.cta_group::1.sync.aligned.b32 [%0], 32", :: "l"(&slot));
  if (threadIdx.x == 0) init(&done, 1);
  uint64_t base = stage(image, bug);
  uint32_t accumulator = bug == ADDRESS_ZERO ? 0 : slot;
  if (threadIdx.x == 0) {
    for (int i = 0; i < in.steps; i++) {
#define ISSUE(kind)                                                                               \
  PTX("{ .reg .pred p; setp.ne.b32 p, %4, 0; tcgen05.mma.cta_group::1.kind::" kind                \
      " [%0], %1, %2, %3, p; }" :: "r"(accumulator), "l"(base + in.a + i * in.a_step),            \
      "l"(base + in.b + i * in.b_step), "r"(in.instruction), "r"(i))
      if (in.instruction >> 7 & 7) ISSUE("f16");
      else ISSUE("f8f6f4");
    }
    TCGEN05("commit.cta_group::1.mbarrier::arrive::one.b64 [%0]", :: "l"(&done));
    if (bug == EARLY_REFILL) staged[0] = {};
  }
  if (bug != NO_WAIT) wait(&done, 0);
  if (bug != NO_FENCE_AFTER) TCGEN05("fence::after_thread_sync", ::);
  uint32_t address = accumulator + (bug == WRONG_LANES ? 0 : 32 * warp << 16);
  float d[16];
  if (in.instruction >> 24 == 128 / 16) {
    for (int half = 0; half < 32; half += 16) {
      TCGEN05("ld.sync.aligned.32x32b.x16.b32 " D16 ", [%16]", : SIXTEEN("=f", d) : "r"(address + half));
      if (bug != NO_LOAD_WAIT) TCGEN05("wait::ld.sync.aligned", ::);
      for (int j = 0; j < 16; j++) c[32 * threadIdx.x + half + j] = d[j];
    }
  } else {
    TCGEN05("ld.sync.aligned.16x256b.x4.b32 " D16 ", [%16]", : SIXTEEN("=f", d) : "r"(address));
    TCGEN05("wait::ld.sync.aligned", ::);
    store_fragment(c + warp * 16 * 32, 32, d, 16);
  }
  if (bug != NO_FENCE_BEFORE) TCGEN05("fence::before_thread_sync", ::);
  __syncthreads();
  TCGEN05("fence::after_thread_sync", ::);
  if (warp == 0 && bug != NO_FREE)
    TCGEN05("dealloc.cta_group::1.sync.aligned.b32 %0, 32", :: "r"(accumulator));
}

// Stores rows to tensor memory, and reads the first 16 of each warp back as fragments.
KERNEL tensor_memory_round_trip(float *out, const float *in) {
  __shared__ uint32_t slot;
  if (threadIdx.x < 32) TCGEN05("alloc.cta_group::1.sync.aligned.b32 [%0], 32", :: "l"(&slot));
  __syncthreads();
  uint32_t warp = threadIdx.x / 32, address = slot + (32 * warp << 16);
  const float *row = in + 16 * threadIdx.x;
  float d[8];
  TCGEN05("st.sync.aligned.32x32b.x16.b32 [%16], " D16, :: SIXTEEN("f", row), "r"(address));
  TCGEN05("wait::st.sync.aligned", ::);
  TCGEN05("ld.sync.aligned.16x256b.x2.b32 {%0,%1,%2,%3,%4,%5,%6,%7}, [%8]",
          : FOUR("=f", d, 0), FOUR("=f", d, 4) : "r"(address));
  TCGEN05("wait::ld.sync.aligned; tcgen05.fence::before_thread_sync", ::);
  store_fragment(out + warp * 16 * 16, 16, d, 8);
  __syncthreads();
  TCGEN05("fence::after_thread_sync", ::);
  if (warp == 0) TCGEN05("dealloc.cta_group::1.sync.aligned.b32 %0, 32", :: "r"(slot));
}

#endif

// Single instructions that CUDA C++ has no plain spelling for.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#define KERNEL extern "C" __global__ void
#define INLINE __device__ __forceinline__
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")

struct alignas(64) TensorMap { char opaque[128]; };

INLINE uint32_t shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }
INLINE int thread() { return blockIdx.x * blockDim.x + threadIdx.x; }

INLINE uint32_t in_rank(const void *pointer, int rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
  return address;
}
INLINE void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }
INLINE void proxy_fence() { PTX("fence.proxy.async;" ::); }

INLINE void init(uint64_t *barrier, int count) {
  PTX("mbarrier.init.shared.b64 [%0], %1; fence.mbarrier_init.release.cluster;"
      :: "r"(shared(barrier)), "r"(count));
}
INLINE void arrive(uint64_t *barrier) {
  PTX("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(shared(barrier)));
}
INLINE void expect(uint64_t *barrier, int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(shared(barrier)), "r"(bytes));
}
INLINE void wait(uint64_t *barrier, int parity) {
  PTX("{ .reg .pred done; AGAIN: mbarrier.try_wait.parity.shared.b64 done, [%0], %1;"
      "@!done bra AGAIN; }" :: "r"(shared(barrier)), "r"(parity));
}

INLINE void bulk_load(void *to, const void *from, int bytes, uint64_t *barrier) {
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
      :: "r"(shared(to)), "l"(from), "r"(bytes), "r"(shared(barrier)));
}
INLINE void bulk_store(void *to, const void *from, int bytes) {
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
      :: "l"(to), "r"(shared(from)), "r"(bytes));
}
INLINE void box_load(void *to, const TensorMap &map, int x, int y, uint64_t *barrier) {
  PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%2, %3}], [%4];"
      :: "r"(shared(to)), "l"(&map), "r"(x), "r"(y), "r"(shared(barrier)));
}
INLINE void box_store(const TensorMap &map, int x, int y, const void *from) {
  PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];"
      "cp.async.bulk.commit_group;" :: "l"(&map), "r"(x), "r"(y), "r"(shared(from)));
}
INLINE void wait_for_stores() { PTX("cp.async.bulk.wait_group.read 0;" ::); }

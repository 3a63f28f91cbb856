// Ordinary CUDA programs. test_programs.py knows what each should give.
#include "hopper.cuh"

KERNEL saxpy(float *y, const float *x, float a, int n) {
  for (int i = thread(); i < n; i += gridDim.x * blockDim.x) y[i] = fmaf(a, x[i], y[i]);
}

KERNEL coordinates(int *out) {
  int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  int within = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  out[block * blockDim.x * blockDim.y * blockDim.z + within] = 1000 * block + within;
}

KERNEL collatz(int *steps) {
  uint64_t n = thread() + 1;
  int count = 0;
  for (; n != 1; count++) n = n & 1 ? 3 * n + 1 : n / 2;
  steps[thread()] = count;
}

__constant__ int PRIMES[8] = {2, 3, 5, 7, 11, 13, 17, 19};

__device__ __noinline__ int weighted_sum(const int *values, int count) {
  int sum = 0;
  for (int i = 0; i < count; i++) sum += values[i] * PRIMES[i];
  return sum;
}

// One generic pointer leads into local, shared or global memory, depending on the lane.
KERNEL three_spaces(int *out, const int *in) {
  __shared__ int staged[64][8];
  int sorted[8];
  const int *row = in + 8 * thread();
  for (int i = 0; i < 8; i++) {
    int j = i;
    for (; j > 0 && sorted[j - 1] > row[i]; j--) sorted[j] = sorted[j - 1];
    sorted[j] = row[i];
    staged[threadIdx.x][7 - i] = row[i];
  }
  out[thread()] = weighted_sum(thread() % 3 == 0 ? sorted : thread() % 3 == 1 ? staged[threadIdx.x] : row, 8);
}

KERNEL scan(int *out, const int *in) {
  __shared__ int totals[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, value = in[thread()];
  for (int distance = 1; distance < 32; distance *= 2) {
    int below = __shfl_up_sync(~0u, value, distance);
    if (lane >= distance) value += below;
  }
  if (lane == 31) totals[warp] = value;
  __syncthreads();
  for (int i = 0; i < warp; i++) value += totals[i];
  out[thread()] = value;
}

KERNEL votes(unsigned *out, const int *in) {
  int value = in[thread()];
  out += 8 * thread();
  out[0] = __ballot_sync(~0u, value & 1);
  out[1] = __match_any_sync(~0u, value & 3);
  out[2] = __reduce_max_sync(~0u, value);
  out[3] = __shfl_sync(~0u, value, value & 7, 8);
  out[4] = __shfl_down_sync(~0u, value, 3, 16);
  out[5] = __syncthreads_count(value > 0);
  out[6] = __any_sync(~0u, value == 7) + 2 * __all_sync(~0u, value > -45);
  out[7] = threadIdx.x & 1 ? __reduce_add_sync(0xAAAAAAAA, value) : __reduce_min_sync(0x55555555, value);
}

KERNEL histogram(int *bins, const uint8_t *in) {
  __shared__ int own[256];
  own[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&own[in[thread()]], 1);
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}

KERNEL spin_lock(int *state) {
  if (threadIdx.x % 16 == 0) {
    while (atomicCAS(&state[0], 0, 1)) {}
    __threadfence();
    *(volatile int *)&state[1] += thread();
    __threadfence();
    atomicExch(&state[0], 0);
  }
}

// Needs all blocks to be resident at once.
KERNEL grid_barrier(int *out, int *arrived) {
  if (threadIdx.x == 0) {
    atomicAdd(arrived, 1);
    while (*(volatile int *)arrived < gridDim.x) {}
  }
  __syncthreads();
  out[thread()] = *(volatile int *)arrived;
}

template <typename T> INLINE void library(T *out, const T *in) {
  T x = in[thread()];
  T results[] = {exp(x), log(fabs(x)), sin(x * 1048576), cos(x), tanh(x), erf(x), pow(fabs(x), x),
                 fmod(x, T(0.375)), atan(x), 1 / x, sqrt(fabs(x)), round(x)};
  for (int i = 0; i < 12; i++) out[12 * thread() + i] = results[i];
}
KERNEL library_f32(float *out, const float *in) { library(out, in); }
KERNEL library_f64(double *out, const double *in) { library(out, in); }

// Lanes past `n` take unwritten shared memory through branches, tables and a stack.
KERNEL padded_sine(double *out, const double *in, int n, int stored) {
  __shared__ volatile double staged[128];
  int t = threadIdx.x;
  if (t < n) staged[t] = in[t];
  double result = sin(fmax(staged[t], 1e9));
  PTX("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p st.global.f64 [%0], %1; }"
      :: "l"(__cvta_generic_to_global(out + t)), "d"(result), "r"(t), "r"(stored));
}

KERNEL halves(__half2 *a, __nv_bfloat162 *b, __nv_fp8x2_e4m3 *c, const float2 *in) {
  float2 x = in[thread()];
  __half2 h = __float22half2_rn(x);
  a[thread()] = __hfma2(h, __lowhigh2highlow(h), h);
  b[thread()] = __hmax2(__float22bfloat162_rn(x), __float2bfloat162_rn(0.5f));
  c[thread()] = __nv_fp8x2_e4m3(make_float2(200 * x.x, 200 * x.y));
}

KERNEL wide_integers(uint64_t *out, const int64_t *in) {
  int64_t a = in[2 * thread()], b = in[2 * thread() + 1];
  __int128 product = (__int128)a * b + a;
  int64_t small = b >> 40 | 1;
  uint64_t results[] = {(uint64_t)product, (uint64_t)(product >> 64), (uint64_t)(a / small),
                        (uint64_t)(a % small), (uint64_t)(a / 1000), (uint64_t)__popcll(a)};
  for (int i = 0; i < 6; i++) out[6 * thread() + i] = results[i];
}

KERNEL transpose(float *out, const float *in, int pitch) {
  __shared__ float tile[32 * 33];
  int x = threadIdx.x, y = threadIdx.y, n = 32 * gridDim.x;
  tile[y * pitch + x] = in[(32 * blockIdx.y + y) * n + 32 * blockIdx.x + x];
  __syncthreads();
  out[(32 * blockIdx.x + y) * n + 32 * blockIdx.y + x] = tile[x * pitch + y];
}

// Shows how a box lies in shared memory, and stores it at another place.
KERNEL move_box(uint4 *image, const __grid_constant__ TensorMap to,
                const __grid_constant__ TensorMap from, int x, int y, int bytes) {
  __shared__ alignas(1024) uint4 box[256];
  __shared__ uint64_t full;
  if (threadIdx.x == 0) {
    init(&full, 1);
    expect(&full, bytes);
    box_load(box, from, x, y, &full);
  }
  __syncthreads();
  wait(&full, 0);
  if (16 * threadIdx.x < bytes) image[threadIdx.x] = box[threadIdx.x];
  if (threadIdx.x == 0) {
    box_store(to, 8, 2, box);
    wait_for_stores();
  }
}

// Each block of a pair loads half of the data for both.
KERNEL __cluster_dims__(2) multicast(int *out, const int *in) {
  __shared__ alignas(16) int data[64];
  __shared__ uint64_t full;
  int half = 32 * (blockIdx.x % 2);
  if (threadIdx.x == 0) init(&full, 1);
  cluster_sync();
  if (threadIdx.x == 0) {
    expect(&full, sizeof data);
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
        " [%0], [%1], 128, [%2], 3;"
        :: "r"(shared(data + half)), "l"(in + 32 * blockIdx.x), "r"(shared(&full)));
  }
  wait(&full, 0);
  out[thread()] = data[threadIdx.x];
  cluster_sync();
}

// The rest have a switch that breaks them, for test_checks.py. At 0 they are right.

enum { NO_FULL_WAIT = 1, NO_EMPTY_WAIT, NO_READ_FENCE, NO_WRITE_FENCE, NO_STORE_WAIT, NO_LAST_WAIT,
       FLIPPED_PARITY, FEW_BYTES, MANY_BYTES, NO_INIT_BARRIER, SPLIT_WARP, GREEDY, SHIFTED_COPY,
       NO_CONSUMER_BARRIER };

// A producer warpgroup feeds a ring of two stages; consumers reverse each row of 128.
KERNEL __launch_bounds__(256, 2) ring(float *out, const float *in, int rows, int bug) {
  __shared__ alignas(128) float stages[2][128], result[128];
  __shared__ uint64_t full[2], empty[2];
  if (threadIdx.x == 0)
    for (int i = 0; i < 2; i++) init(&full[i], 1), init(&empty[i], 4);
  if (bug != NO_INIT_BARRIER) __syncthreads();
  int step = 0, t = threadIdx.x;
  if (t >= (bug == SPLIT_WARP ? 112 : 128)) {
    PTX("setmaxnreg.dec.sync.aligned.u32 40;" ::);
    for (int row = blockIdx.x; row < rows && t == 128; row += gridDim.x, step++) {
      if (bug != NO_EMPTY_WAIT) wait(&empty[step % 2], step / 2 & 1 ^ 1);
      expect(&full[step % 2], 512 + 16 * (bug == MANY_BYTES) - 16 * (bug == FEW_BYTES));
      bulk_load(stages[step % 2], in + 128 * row + (bug == SHIFTED_COPY), 512, &full[step % 2]);
    }
    return;
  }
  if (bug == GREEDY) PTX("setmaxnreg.inc.sync.aligned.u32 224;" ::);
  else PTX("setmaxnreg.inc.sync.aligned.u32 216;" ::);
  for (int row = blockIdx.x; row < rows; row += gridDim.x, step++) {
    if (bug != NO_FULL_WAIT) wait(&full[step % 2], step / 2 & 1 ^ (bug == FLIPPED_PARITY));
    float value = stages[step % 2][127 - t];
    if (bug != NO_READ_FENCE) proxy_fence();
    __syncwarp();
    if (t % 32 == 0) arrive(&empty[step % 2]);
    if (t == 0 && bug != NO_STORE_WAIT) wait_for_stores();
    PTX("bar.sync 1, 128;" ::);
    result[t] = value;
    if (bug != NO_WRITE_FENCE) proxy_fence();
    if (bug != NO_CONSUMER_BARRIER) PTX("bar.sync 1, 128;" ::);
    if (t == 0) bulk_store(out + 128 * row, result, 512);
  }
  if (t == 0 && bug != NO_LAST_WAIT) wait_for_stores();
}

enum { NO_FIRST_BARRIER = 1, NO_SECOND_BARRIER, SAME_SLOT, UNWRITTEN, PAST_SHARED, PAST_GLOBAL,
       MISALIGNED, HALF_ARRIVE, JUNK_ADDRESS, JUNK_BRANCH };

// Rotates 64 values by 32, twice, and adds 1. Padding is read and dropped.
KERNEL rotate(int *data, int bug) {
  extern __shared__ volatile int slots[];
  int t = threadIdx.x;
  slots[bug == SAME_SLOT ? t % 32 : t] = data[t + (bug == PAST_GLOBAL)];
  if (bug == HALF_ARRIVE) PTX("bar.sync %0, 64;" :: "r"(1 + t / 32));
  if (bug != NO_FIRST_BARRIER) __syncthreads();
  int value = slots[t ^ 32], padding = slots[64 + t + (bug == PAST_SHARED)];
  if (bug != NO_SECOND_BARRIER) __syncthreads();
  slots[t] = value + 1;
  __syncthreads();
  value = slots[t ^ 32];
  if (bug == JUNK_BRANCH && padding > 0) data[t] = 0, __nanosleep(1);
  char *to = (char *)&data[bug == JUNK_ADDRESS ? padding & 63 : t] + (bug == MISALIGNED);
  *(int *)to = bug == UNWRITTEN && t == 5 ? padding : value;
}

enum { NO_START_BARRIER = 1, NO_EXIT_BARRIER, NO_RECEIVE_WAIT };

// Sums over a cluster of four, once by loads from the peers and once by stores to them.
KERNEL __cluster_dims__(4) cluster_sum(int *out, const int *in, int bug) {
  __shared__ int own[32], inbox[4][32];
  __shared__ uint64_t full;
  int t = threadIdx.x, rank = blockIdx.x % 4, sum = 0;
  own[t] = in[thread()];
  if (t == 0) init(&full, 1), expect(&full, sizeof inbox);
  if (bug != NO_START_BARRIER) cluster_sync();
  for (int peer = 0; peer < 4; peer++)
    PTX("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];"
        :: "r"(in_rank(&inbox[rank][t], peer)), "r"(own[t]), "r"(in_rank(&full, peer)));
  if (bug != NO_RECEIVE_WAIT) wait(&full, 0);
  for (int peer = 0; peer < 4; peer++)
    sum += inbox[peer][t] + *(int *)__cluster_map_shared_rank(&own[t], peer);
  out[thread()] = sum;
  if (bug != NO_EXIT_BARRIER) cluster_sync();
}

enum { EARLY_POKE = 1, NO_THANKS, OVER_MBARRIER };

// The blocks of a pair swap rows by bulk copy. Each tells the other when its row has been read.
KERNEL __cluster_dims__(2) swap_rows(int *out, const int *in, int bug) {
  __shared__ alignas(16) int own[32], other[32];
  __shared__ uint64_t full, thanked;
  int t = threadIdx.x, peer = blockIdx.x % 2 ^ 1, done = 0;
  if (bug == EARLY_POKE) PTX("st.shared::cluster.b32 [%0], 0;" :: "r"(in_rank(other + t, peer)));
  own[t] = in[thread()];
  proxy_fence();
  if (t == 0) init(&full, 1), init(&thanked, 32), expect(&full, sizeof other);
  cluster_sync();
  if (bug == OVER_MBARRIER) *(volatile uint64_t *)&full = 0;
  if (t == 0)
    PTX("cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];"
        :: "r"(in_rank(other, peer)), "r"(shared(own)), "r"(in_rank(&full, peer)));
  wait(&full, 0);
  out[thread()] = other[t];
  PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" :: "r"(in_rank(&thanked, peer)));
  while (!done && bug != NO_THANKS)
    PTX("{ .reg .pred p; mbarrier.test_wait.parity.acquire.cluster.shared.b64 p, [%1], 0;"
        "selp.b32 %0, 1, 0, p; }" : "=r"(done) : "r"(shared(&thanked)));
}

// Copies `n` bytes and pads with zeros.
KERNEL thread_copy(uint4 *out, const uint4 *in, int n, int bug) {
  __shared__ uint4 staged[64];
  int t = threadIdx.x;
  PTX("cp.async.cg.shared.global [%0], [%1], 16, %2; cp.async.commit_group;"
      :: "r"(shared(&staged[t])), "l"(in + t), "r"(max(0, min(16, n - 16 * t))));
  if (bug) PTX("cp.async.wait_group 1;" ::);
  else PTX("cp.async.wait_group 0;" ::);
  __syncthreads();
  out[63 - t] = staged[63 - t];
}
